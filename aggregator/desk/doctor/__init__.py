"""The checks of `aggregator doctor`. They change nothing, and their words can be pasted anywhere.

So no line quotes an error, a setting's value, a topic or a path: see `wording`.
"""
