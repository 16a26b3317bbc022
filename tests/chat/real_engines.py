"""Real servers with a small model, from the folder that .ci/llama builds."""

import contextlib
import os
import subprocess
from pathlib import Path

import httpx2

from tests.support import eventually, free_port, require


def _folder():
    folder = os.environ.get("TEST_ENGINES")
    require(folder, "llama.cpp, Ollama and a small model: source .ci/llama")
    return Path(folder)


@contextlib.contextmanager
def _serving(command, ready_url, env=None):
    def ready():
        assert process.poll() is None, f"{command[0]} ended"
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(ready_url, trust_env=False).is_success

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=env, **quiet) as process:
        try:
            eventually(ready, 120)
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def llama_server(window, threads=1, flags=("--ignore-eos",)):
    """By default every reply has some text."""
    folder, port = _folder(), free_port()
    command = [folder / "llama.cpp/bin/llama-server", "-m", folder / "model.gguf"]
    command += ["--host", "127.0.0.1", "--port", port, "-c", window, "-np", 1, "--temp", 0]
    command += ["--threads", threads, *flags]
    with _serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def ollama_server(home, settings=""):
    folder, url = _folder(), f"http://127.0.0.1:{free_port()}"
    program = folder / "ollama/bin/ollama"
    env = {"HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_CONTEXT_LENGTH"] = "512"  # a default that would cut any of our prompts
    modelfile = home / "Modelfile"
    modelfile.write_text(
        f"FROM {folder / 'model.gguf'}\nPARAMETER temperature 0\nPARAMETER num_thread 1\n{settings}"
    )
    with _serving([program, "serve"], url, env):
        create = [program, "create", "tiny", "-f", modelfile]
        subprocess.run(create, env=env, check=True, capture_output=True)
        yield url
