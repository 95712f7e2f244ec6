"""Checks what the official Python client makes of each answer to a fault.

TestOpenAIPythonClient runs it with the URLs of three servers, whose policies for
bad logits are length, error and resume, that of a proxy, and then the clean reply's
tokens as text.
"""

import json
import sys
import unittest
from dataclasses import dataclass
from typing import Any, ClassVar

import openai
import pydantic

LENGTH, ERROR, RESUME, PROXY, *CLEAN = sys.argv[1:]
QUESTION = "What is a lighthouse?"
FAULTS: list[tuple[str, str, int]] = [
    ("fail error=oom residue=zero", "gpu_out_of_memory", 503),
    ("skip", "gpu_command_buffer_failed", 503),
    ("stall", "gpu_timeout", 503),
    ("poison lanes=7", "nonfinite_logits", 503),
    ("panic", "internal_error", 500),
]


@dataclass
class Outcome:
    text: str = ""
    finish: str | None = None
    cause: str | None = None
    raised: str | None = None
    status: int | None = None


def clean(tokens: int = len(CLEAN)) -> str:
    return "".join(CLEAN[:tokens])


def connect(url: str) -> openai.OpenAI:
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=url + "/v1", api_key="unused", max_retries=0, http_client=direct)


CLIENTS = {url: connect(url) for url in (LENGTH, ERROR, RESUME, PROXY)}


class Weather(pydantic.BaseModel):
    city: str
    rain: bool


FORECAST = Weather(city="Tromsø", rain=True)
CALL = {"tool_calls": [{"function": {"name": "Weather", "arguments": FORECAST.model_dump_json()}}]}
DOCUMENT = {"content": FORECAST.model_dump_json()}


class NotStreaming(unittest.TestCase):
    stream: ClassVar[bool] = False

    def ask(self, fault: str, url: str = LENGTH, content: str = QUESTION, retries: int = 0) -> Outcome:
        got = Outcome()
        try:
            reply: Any = CLIENTS[url].with_options(max_retries=retries).chat.completions.create(
                model="builtin",
                messages=[{"role": "user", "content": content}],
                max_tokens=len(CLEAN),
                stream=self.stream,
                extra_headers={"X-Sputter-Fault": fault},
            )
            for part in reply if self.stream else [reply]:
                choice = part.choices[0]
                got.text += (choice.delta if self.stream else choice.message).content
                got.finish = choice.finish_reason
                got.cause = part.model_extra.get("sputter", {}).get("error", {}).get("code")
        except openai.APIError as error:
            got.raised = error.code or type(error).__name__
            got.status = getattr(error, "status_code", None)
        return got

    def test_a_fault_before_the_first_token_is_retried(self) -> None:
        for fault, _, _ in FAULTS:
            self.assertEqual(self.ask(fault), Outcome(clean(), "length"), fault)

    def test_a_second_failure_raises(self) -> None:
        for fault, code, status in FAULTS:
            self.assertEqual(self.ask(fault + " times=2"), Outcome(raised=code, status=status))

    def test_a_fault_in_mid_reply_raises(self) -> None:
        for fault, code, status in FAULTS:
            want = Outcome(clean(5), raised=code) if self.stream else Outcome(raised=code, status=status)
            self.assertEqual(self.ask(fault + " phase=decode nth=5", ERROR), want)

    def test_nan_in_mid_reply_ends_as_length(self) -> None:
        self.assertEqual(self.ask("poison phase=decode nth=5"), Outcome(clean(5), "length", "nonfinite_logits"))

    def test_nan_in_mid_reply_is_resumed(self) -> None:
        self.assertEqual(self.ask("poison phase=decode nth=5", RESUME), Outcome(clean(), "length"))

    def test_a_prompt_that_does_not_fit_raises(self) -> None:
        self.assertEqual(self.ask("", content=QUESTION * 1000), Outcome(raised="context_length_exceeded", status=400))

    def test_health_is_503_until_the_device_works(self) -> None:
        root = CLIENTS[LENGTH].with_options(base_url=LENGTH)
        root.put("/faults", cast_to=object, body={"faults": ["fail times=forever"]})
        try:
            self.assertEqual(self.ask("").raised, "gpu_out_of_memory")
            with self.assertRaises(openai.InternalServerError) as caught:
                root.get("/health", cast_to=object)
            self.assertEqual((caught.exception.status_code, caught.exception.code), (503, "gpu_out_of_memory"))
        finally:
            root.delete("/faults", cast_to=object)
        self.assertEqual(root.get("/health", cast_to=object), {"status": "ok"})

    def test_a_stream_that_ends_early_raises_nothing(self) -> None:
        want = Outcome(clean(3)) if self.stream else Outcome(raised="APIConnectionError")
        self.assertEqual(self.ask("wire mode=eof after=3"), want)

    def parse(self, script: object, fault: str = "", **asked: Any) -> Any:
        completions = CLIENTS[LENGTH].chat.completions
        asked |= {
            "model": "builtin",
            "messages": [{"role": "user", "content": QUESTION}],
            "extra_headers": {"X-Sputter-Reply": json.dumps(script), "X-Sputter-Fault": fault},
        }
        if not self.stream:
            return completions.parse(**asked).choices[0]
        with completions.stream(**asked) as events:
            return events.get_final_completion().choices[0]

    def call(self, fault: str = "") -> Any:
        return self.parse(CALL, fault, tools=[openai.pydantic_function_tool(Weather)], tool_choice="required")

    def document(self, fault: str = "") -> Any:
        return self.parse(DOCUMENT, fault, response_format=Weather)

    def test_a_scripted_call_is_parsed(self) -> None:
        choice = self.call()
        (call,) = choice.message.tool_calls
        self.assertEqual((choice.finish_reason, choice.message.content), ("tool_calls", None))
        self.assertEqual((call.function.name, call.function.parsed_arguments), ("Weather", FORECAST))

    def test_scripted_json_is_parsed(self) -> None:
        self.assertEqual(self.document().message.parsed, FORECAST)

    def test_half_a_call_or_a_document_raises(self) -> None:
        for ask in (self.call, self.document):
            for fault, code, _ in FAULTS:
                with self.assertRaises(openai.APIError) as caught:
                    ask(fault + " phase=decode nth=5")
                self.assertEqual(caught.exception.code, code)

    def test_two_429s_from_the_proxy_are_retried(self) -> None:
        root = CLIENTS[PROXY].with_options(base_url=PROXY)
        root.put("/faults", cast_to=object, body={"faults": ["wire mode=status code=429 times=2"]})
        self.assertEqual(self.ask("", PROXY, retries=2), Outcome(clean(), "length"))
        plan: Any = root.get("/faults", cast_to=object)
        self.assertEqual(plan["fired"][0]["count"], 2)

    def test_a_garbled_reply_raises_no_error_of_openais(self) -> None:
        with self.assertRaises(json.JSONDecodeError):
            self.ask("wire mode=garble after=3", PROXY)

    def test_a_reply_that_turns_to_token_zero_raises_nothing(self) -> None:
        text = clean(3) + "!" * (len(CLEAN) - 3) if self.stream else "!" * len(clean())
        self.assertEqual(self.ask("wire mode=repeat after=3", PROXY), Outcome(text, "length"))


class Streaming(NotStreaming):
    stream = True


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
