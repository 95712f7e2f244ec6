"""Prints what transformers makes of templates, for TestAgainstTransformers.

    python references.py > references.jsonl     # cases.txt, where ⏎ is a newline
    python references.py --count 20000 FILE...  # more random spacing, and real templates
"""

import argparse
import json
import random
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

Variables = dict[str, object]

PARAMETERS = {
    "type": "object",
    "properties": {
        "town": {"type": "string", "description": "Its name, such as \"Tromsø\""},
        "days": {"type": "array", "items": {"type": "integer", "minimum": 0.5}, "default": None},
        "unit": {"type": "string", "enum": ["°C", "°F"], "nullable": True},
    },
    "required": ["town"],
}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "A forecast", "parameters": PARAMETERS}}]
CALL = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": {"town": "Oslo", "days": [1, 2]}}}
SYSTEM = {"role": "system", "content": " Be brief.\n"}
USER = {"role": "user", "content": "Hi"}
REPLY = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nHello é"}
CALLED = [
    {"role": "assistant", "content": "", "reasoning_content": "Ask.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call00001", "name": "weather", "content": '{"rain": true}'},
]
CHATS: list[Variables] = [
    {"messages": [SYSTEM, USER, *CALLED], "tools": TOOLS},
    {"messages": [USER, *CALLED, REPLY, USER], "tools": TOOLS},
    {"messages": [USER], "tools": TOOLS},
    {"messages": [USER], "tools": None},
    {"messages": [SYSTEM, USER, REPLY, USER], "tools": None},
]
PROMPT: Variables = {"add_generation_prompt": True, "bos_token": "<s>", "eos_token": "</s>", "documents": None}


def record(template: str, variables: Variables) -> None:
    try:
        text = _compile_jinja_template(template).render(**variables)
    except Exception:
        text = None
    print(json.dumps({"template": template, "variables": variables, "text": text}, ensure_ascii=False))


def spacing(rng: random.Random) -> str:
    """Tags of each kind, with every sign, among spaces and newlines."""
    template = ""
    for _ in range(rng.randint(1, 4)):
        tags = rng.choice([["{%< if 1 >%}", "{%< endif >%}"], ["{%< raw %}", "{%< endraw >%}"], ["{#< c >#}"], ["{{< 1 -}}"], ["{{< 1 }}"]])
        for tag in tags:
            template += "".join(rng.choices([" ", "\t", "\n", "\r\n", "\u00a0", "x"], k=rng.randint(0, 3)))
            template += tag.replace("<", rng.choice(["", "-", "+"])).replace(">", rng.choice(["", "-", "+"]))
    return template + rng.choice(["", "\n", " \n", "\n\n"])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("templates", nargs="*", type=Path)
    options = parser.parse_args()
    for case in Path(__file__).with_name("cases.txt").read_text().splitlines():
        record(case.replace("⏎", "\n"), {name: value for name, value in CHATS[0].items() if name in case})
    rng = random.Random(0)
    for _ in range(options.count):
        record(spacing(rng), {})
    for path in options.templates:
        for chat in CHATS:
            record(path.read_text(), chat | PROMPT)


main()
