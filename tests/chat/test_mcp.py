import asyncio
import json
import os
import re
import sys
from importlib import resources

import pytest
from mcp import Client, MCPError, StdioServerParameters

from aggregator import Registry, lookups_of
from aggregator.modules import Account, Chart, Gex
from tests.desks import desk
from tests.support import COMMAND, PATIENCE_S, Served, run

RESOURCE = "snapshot://live"


def connect(*args, env=None, command=COMMAND, **options):
    server = StdioServerParameters(
        command=command[0], args=[*command[1:], "mcp", *args], env={**os.environ, **(env or {})}
    )
    return Client(server, read_timeout_seconds=PATIENCE_S * 3, **options)


def publish(served, *states, key=None):
    with served.publisher() as bus:
        served.snapshot(after=[bus.publish(state, key=key) for state in states])


async def call(client, **arguments):
    result = await client.call_tool("get_snapshot", arguments)
    (content,) = result.content
    return result.is_error, content.text


def timeless(markdown):
    return re.sub(r"(?m)^(Taken|As of) .*", r"\1", markdown)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_tool_and_resource_give_the_snapshot_of_that_moment(served, mode):
    async with connect(env=served.env, mode=mode) as client:
        for price in (5321.25, 5322.5):
            publish(
                served, Chart(symbol="ES", last_price=price, note="黄金 ذهب"), Gex(symbol="SPX")
            )
            expected = timeless(served.snapshot().markdown)
            assert f"{price:,.2f}" in expected
            failed, markdown = await call(client)
            assert (failed, timeless(markdown)) == (False, expected)
            (contents,) = (await client.read_resource(RESOURCE)).contents
            assert (contents.mime_type, timeless(contents.text)) == ("text/markdown", expected)


async def test_tool_narrows_to_modules_and_topics(served):
    publish(served, Gex(symbol="SPX"), Account(balance=100))
    for symbol in ("ES", "NQ"):
        publish(served, Chart(symbol=symbol), key=symbol)
    async with connect("--snapshots", served.snapshots) as client:
        _, markdown = await call(client, only=["gex", "chart/NQ"])
        assert re.findall("## (.*)", markdown) == ["Chart", "Gamma Exposure"]
        assert re.findall(r"Chart of (\w+)", markdown) == ["NQ"]
        assert "## Account" in (await call(client, only=[]))[1]
        failed, message = await call(client, only=["gamma"])
        assert failed and "gex" in message
        assert "Its keys are: ES, NQ." in (await call(client, only=["chart/CL"]))[1]
        failed, message = await call(client, modules=["gex"])
        assert failed and "Unknown argument 'modules'. Use only, facts" in message


async def test_a_lookup_is_a_tool_and_its_errors_reach_the_model(served):
    publish(served, Gex(symbol="SPX", spot=5321.4))
    async with connect(env=served.env) as client:
        result = await client.call_tool("snapshot", {"only": ["SPX"]})
        assert not result.is_error and "5,321.40" in result.content[0].text
        result = await client.call_tool("snapshot", {"topic": "gex"})
        assert result.is_error and "Its arguments are at, only." in result.content[0].text


async def test_a_prop_desks_facts_fit_a_window_and_those_asked_for_come_first(served):
    states = desk("1016")[0]
    for topic, state in states.items():
        publish(served, state, key=topic.partition("/")[2] or None)
    account = next(topic for topic in states if topic.startswith("account/"))
    async with connect(env=served.env) as client:
        _, whole = await call(client, facts=True)
        _, narrowed = await call(client, facts=True, only=[account])
    assert len(whole) < 30_000 and re.search(r"The main \d+ of \d+ facts follow", whole)
    facts = [json.loads(line) for line in narrowed.partition("# Facts\n")[2].splitlines()]
    own = {it.id for it in served.snapshot(only=[account]).facts() if it.topic == account}
    assert own == {it["id"] for it in facts if it["topic"] == account}


async def test_unreachable_aggregator_is_an_error_until_it_starts():
    served = Served()
    async with connect(env=served.env) as client:
        (failed, message), refusal = await asyncio.gather(
            call(client), client.read_resource(RESOURCE), return_exceptions=True
        )
        assert failed and "`aggregator serve`" in message and served.snapshots in message
        assert isinstance(refusal, MCPError) and "`aggregator serve`" in str(refusal)
        with served:
            assert "No chart is open." in (await call(client))[1]
        assert (await call(client))[0], "the last snapshot must not be served again"


async def test_what_it_offers_needs_no_aggregator_and_no_other_extra():
    others = "anthropic openai markdown_it platformdirs numpy feedparser icalendar watchfiles"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({others.split()}));"
        "from aggregator.cli import main; main()"
    )
    async with connect(command=[sys.executable, "-c", script]) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["get_snapshot", *lookups_of(Registry())]
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert [str(found.uri) for found in (await client.list_resources()).resources] == [RESOURCE]
        assert [found.name for found in (await client.list_prompts()).prompts] == ["role"]
        (message,) = (await client.get_prompt("role")).messages
    role = resources.files("aggregator.prompt").joinpath("texts/role.md").read_text("utf-8")
    assert message.content.text.strip() == role.strip()


def test_it_ends_with_its_input_and_writes_nothing_of_its_own():
    done = run("mcp", input="")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
