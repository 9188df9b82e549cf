"""A user's program, for `test_offline.py`: offline_program.py MODEL FILE. It saves what `chat` returns in FILE."""

import json
import sys
from pathlib import Path

from vllm import LLM, SamplingParams

from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.cli.samples import DRIFT_PROMPTS, OVERRIDE_PROMPT, TOOLS, conversation
from hermes_xml.server.offline import chat


def main(model, file):
    sizes = {
        "max_model_len": 2048,
        "max_num_batched_tokens": 1024,
        "max_num_seqs": 4,
        "kv_cache_memory_bytes": 3 * 10**8,
    }
    # Beside a reasoning parser, vLLM would hold a mask back.
    reasoning = {"structured_outputs_config": {"reasoning_parser": "hermes_xml"}}
    llm = LLM(model, dtype="float32", enforce_eager=True, **sizes, **reasoning)

    def ask(conversations, params, **options):
        template = {"chat_template": CHAT_TEMPLATE.read_text(), "chat_template_kwargs": {"enable_thinking": False}}
        try:
            replies = chat(llm, conversations, TOOLS, params, use_tqdm=False, **template, **options)
        except ValueError as error:
            return str(error)
        return [
            {
                "calls": [[call.name, json.loads(call.arguments)] for call in reply.calls],
                "refused": [call.cause for call in reply.refused],
                "problems": [[problem.code, problem.key] for problem in reply.problems],
                "finish_reason": reply.output.finish_reason,
            }
            for reply in replies
        ]

    def greedy(**fields):
        return SamplingParams(**{"temperature": 0, "max_tokens": 80, **fields})

    drifted, kitchenette = conversation(DRIFT_PROMPTS[0], drifted=True), conversation(OVERRIDE_PROMPT)
    results = {
        "masked": ask([drifted, kitchenette], greedy()),
        "refused": ask(
            [kitchenette], greedy(extra_args={"hermes_xml_constrain": "types", "hermes_xml_refuse_steered": 1})
        ),
        "cut": ask([kitchenette], greedy(max_tokens=20, n=2, temperature=0.01)),
        "unknown_tool": ask([kitchenette], greedy(), tool_choice={"type": "function", "function": {"name": "x"}}),
        "not_a_list": ask(kitchenette, greedy()),
    }
    Path(file).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
