"""How a request is read, and mended where vLLM or the chat template would refuse it.

Only `hooks` needs vLLM. The rest works on plain JSON, so that the commands read a request as the server does.
"""
