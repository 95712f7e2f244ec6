// The official client takes minutes to compile, so these specs need -tags openai.

//go:build openai

package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/server"
	"github.com/sputter/sputter/faultinject"
)

func TestOpenAIGoClient(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "openai-go against the server")
}

// An outcome is what the client's caller sees.
type outcome struct {
	Text, Finish string
	// Cause is the code in the sputter field, and Raised that of the client's error.
	Cause, Raised string
	// Status is that of the client's error, which an error event does not have.
	Status int
}

func (f *fixture) openAI() *openai.Client {
	return new(openai.NewClient(
		option.WithBaseURL(f.web.URL+"/v1"), option.WithAPIKey("unused"),
		option.WithMaxRetries(0),
	))
}

func askOpenAI(ctx context.Context, client *openai.Client, content string, streamed bool) (got outcome, err error) {
	params := openai.ChatCompletionNewParams{
		Model: "builtin", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(content)},
		MaxCompletionTokens: openai.Int(16),
	}
	var last frame
	if streamed {
		stream := client.Chat.Completions.NewStreaming(ctx, params)
		defer stream.Close()
		var whole openai.ChatCompletionAccumulator
		for stream.Next() {
			Expect(whole.AddChunk(stream.Current())).To(BeTrue())
			Expect(json.Unmarshal([]byte(stream.Current().RawJSON()), &last)).To(Succeed())
			got.Text, got.Finish = whole.Choices[0].Message.Content, whole.Choices[0].FinishReason
		}
		err = stream.Err()
	} else if whole, failure := client.Chat.Completions.New(ctx, params); failure == nil {
		Expect(json.Unmarshal([]byte(whole.RawJSON()), &last)).To(Succeed())
		got.Text, got.Finish = whole.Choices[0].Message.Content, whole.Choices[0].FinishReason
	} else {
		err = failure
	}

	got.Cause = last.Sputter.Error.Code
	if status, ok := errors.AsType[*openai.Error](err); ok {
		got.Raised, got.Status = status.Code, status.StatusCode
	} else if event, ok := errors.AsType[*ssestream.StreamError](err); ok {
		Expect(json.Unmarshal(event.Event.Data, &last)).To(Succeed())
		got.Raised = last.Error.Code
	} else {
		Expect(err).NotTo(HaveOccurred())
	}
	return got, err
}

var _ = DescribeTableSubtree("The official Go client", func(streamed bool) {
	var (
		f *fixture
		// clean is the text of the first n tokens of a reply with no fault.
		clean func(n int) string
	)
	serve := func(config server.Config, faults ...string) {
		f = start(GinkgoTB(), setup{Config: config})
		ids := f.direct(engine.Request{Prompt: f.chat(question), MaxTokens: 16})
		Expect(ids).To(HaveLen(16))
		clean = func(n int) string { return f.model.File().Text(ids[:n]) }
		f.plan(faults...)
	}
	ask := func() outcome {
		got, _ := askOpenAI(context.Background(), f.openAI(), question, streamed)
		return got
	}
	fired := func() int { return f.device.Fired()[0].Count }
	// failedAfter is a fault that follows n tokens.
	failedAfter := func(n int, code string, status int) outcome {
		if streamed {
			return outcome{Text: clean(n), Raised: code}
		}
		return outcome{Raised: code, Status: status}
	}

	DescribeTableSubtree("under the fault", func(fault, code string, status int) {
		It("gets the clean reply if it strikes once before the first token", func() {
			serve(server.Config{}, fault)
			Expect(ask()).To(Equal(outcome{Text: clean(16), Finish: "length"}))
			Expect(fired()).To(Equal(1))
		})
		It("raises its status and code if it strikes the retry too", func() {
			serve(server.Config{}, fault+" times=forever")
			Expect(ask()).To(Equal(outcome{Raised: code, Status: status}))
			Expect(fired()).To(Equal(2))
		})
		It("raises at once when retries are off", func() {
			serve(server.Config{Retries: -1}, fault)
			Expect(ask()).To(Equal(outcome{Raised: code, Status: status}))
		})
		It("raises its code in mid-reply", func() {
			serve(server.Config{OnNonfinite: server.Fail})
			f.plan(fmt.Sprintf("%s phase=decode position=%d", fault, len(f.chat(question))+4))
			Expect(ask()).To(Equal(failedAfter(5, code, status)))
		})
		It("finds /health 503 until the device works again", func() {
			serve(server.Config{}, fault+" times=forever")
			Expect(ask().Raised).To(Equal(code))
			health := f.get("/health")
			Expect(health.status).To(Equal(http.StatusServiceUnavailable))
			Expect(health.problem.Code).To(Equal(code))
			f.plan()
			Expect(f.get("/health").status).To(Equal(http.StatusOK))
			Expect(ask().Text).To(Equal(clean(16)))
		})
	},
		EntryDescription("%[1]s"),
		Entry(nil, "fail error=oom residue=zero", "gpu_out_of_memory", 503),
		Entry(nil, "fail error=page-fault ran=50% residue=junk", "gpu_command_buffer_failed", 503),
		Entry(nil, "skip", "gpu_command_buffer_failed", 503),
		Entry(nil, "stall", "gpu_timeout", 503),
		Entry(nil, "poison lanes=7", "nonfinite_logits", 503),
		Entry(nil, "pick", "nonfinite_logits", 503),
		Entry(nil, "panic", "internal_error", 500),
	)

	It("raises gpu_out_of_memory for a refused allocation", func() {
		serve(server.Config{}, "alloc times=forever")
		Expect(ask()).To(Equal(outcome{Raised: "gpu_out_of_memory", Status: 503}))
	})

	It("raises kv_exhausted when KV runs out in mid-reply", func() {
		serve(server.Config{})
		f.model.DropCache()
		f.plan("kv-limit tokens=32")
		Expect(ask()).To(Equal(failedAfter(32-len(f.chat(question))+1, "kv_exhausted", 503)))
	})

	Describe("when logits go NaN in mid-reply", func() {
		It("gets the text so far as length, with the cause", func() {
			serve(server.Config{}, "poison phase=decode nth=5")
			Expect(ask()).To(Equal(outcome{Text: clean(5), Finish: "length", Cause: "nonfinite_logits"}))
		})
		It("gets the whole clean reply under resume", func() {
			serve(server.Config{OnNonfinite: server.Resume}, "poison target=kv phase=decode nth=5")
			Expect(ask()).To(Equal(outcome{Text: clean(16), Finish: "length"}))
			Expect(fired()).To(Equal(1))
		})
		It("is resumed only once", func() {
			serve(server.Config{OnNonfinite: server.Resume}, "poison phase=decode nth=5 times=forever")
			Expect(ask()).To(Equal(outcome{Text: clean(6), Finish: "length", Cause: "nonfinite_logits"}))
		})
	})

	Describe("with a script", func() {
		const arguments = `{"city":"Tromsø","rain":true}`
		call := fields{"tool_calls": []fields{{"function": fields{"name": "get_weather", "arguments": arguments}}}}.String()
		document := fields{"content": arguments}.String()
		tools := openai.ChatCompletionNewParams{
			Tools:      []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "get_weather"})},
			ToolChoice: openai.ChatCompletionToolChoiceOptionUnionParam{OfAuto: openai.String("required")},
		}
		schema := openai.ChatCompletionNewParams{ResponseFormat: openai.ChatCompletionNewParamsResponseFormatUnion{
			OfJSONSchema: &openai.ResponseFormatJSONSchemaParam{JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "weather"}},
		}}
		say := func(ctx context.Context, script string, params openai.ChatCompletionNewParams) (*openai.ChatCompletion, error) {
			f.script(script)
			params.Model, params.Messages = "builtin", append(params.Messages, openai.UserMessage(question))
			if !streamed {
				return f.openAI().Chat.Completions.New(ctx, params)
			}
			stream := f.openAI().Chat.Completions.NewStreaming(ctx, params)
			defer stream.Close()
			var whole openai.ChatCompletionAccumulator
			for stream.Next() {
				Expect(whole.AddChunk(stream.Current())).To(BeTrue())
				if finished, ok := whole.JustFinishedToolCall(); ok {
					Expect(finished.Arguments).To(Equal(arguments))
				}
			}
			return &whole.ChatCompletion, stream.Err()
		}

		It("gets a tool call, and can answer it", func(ctx context.Context) {
			serve(server.Config{})
			reply, err := say(ctx, call, tools)
			Expect(err).NotTo(HaveOccurred())
			message := reply.Choices[0].Message
			Expect(reply.Choices[0].FinishReason).To(BeEquivalentTo("tool_calls"))
			Expect(message.ToolCalls).To(ConsistOf(And(HaveField("Function.Name", "get_weather"), HaveField("Function.Arguments", arguments))))

			next := schema
			next.Messages = append(next.Messages, message.ToParam(), openai.ToolMessage("Rain", message.ToolCalls[0].ID))
			reply, err = say(ctx, document, next)
			Expect(err).NotTo(HaveOccurred())
			Expect(reply.Choices[0].Message.Content).To(Equal(arguments))
		})
		It("raises for half a call or half a document", func(ctx context.Context) {
			serve(server.Config{})
			for script, params := range map[string]openai.ChatCompletionNewParams{call: tools, document: schema} {
				for fault, code := range map[string]string{"fail": "gpu_out_of_memory", "poison": "nonfinite_logits"} {
					f.plan(fault + " phase=decode nth=5")
					_, err := say(ctx, script, params)
					if status, ok := errors.AsType[*openai.Error](err); ok {
						Expect(status.Code).To(Equal(code))
					} else {
						event, _ := errors.AsType[*ssestream.StreamError](err)
						Expect(event).To(HaveField("Event.Data", ContainSubstring(code)))
					}
				}
			}
		})
	})

	It("retries two 429s from the proxy", func(ctx context.Context) {
		serve(server.Config{})
		proxy := f.proxy(faultinject.MustParse("wire mode=status code=429 times=3"))
		client := openai.NewClient(option.WithBaseURL(proxy+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
		got, _ := askOpenAI(ctx, &client, question, streamed)
		Expect(got).To(Equal(outcome{Raised: "rate_limit_exceeded", Status: 429}))
		client = openai.NewClient(option.WithBaseURL(proxy+"/v1"), option.WithAPIKey("unused"))
		got, _ = askOpenAI(ctx, &client, question, streamed)
		Expect(got).To(Equal(outcome{Text: clean(16), Finish: "length"}))
	})

	It("is not resumed after any other fault", func() {
		serve(server.Config{OnNonfinite: server.Resume}, "fail phase=decode nth=5")
		Expect(ask()).To(Equal(failedAfter(5, "gpu_out_of_memory", 503)))
	})

	It("raises a 400 with both numbers, before any work, for a prompt that does not fit", func(ctx context.Context) {
		serve(server.Config{Window: 64}, "panic", "alloc")
		long := strings.Repeat(question, 20)
		got, err := askOpenAI(ctx, f.openAI(), long, streamed)
		Expect(got).To(Equal(outcome{Raised: "context_length_exceeded", Status: 400}))
		refusal, _ := errors.AsType[*openai.Error](err)
		Expect(refusal.Message).To(ContainSubstring("%d tokens, and the window is 64", len(f.chat(long))))
		Expect(f.device.Fired()).To(HaveEach(HaveField("Count", 0)))
	})

	It("gets length, with the cause, when the window fills", func() {
		serve(server.Config{})
		serve(server.Config{Window: len(f.chat(question)) + 3})
		Expect(ask()).To(Equal(outcome{Text: clean(4), Finish: "length", Cause: "context_length_exceeded"}))
	})
},
	Entry("streaming", true),
	Entry("not streaming", false),
)

var _ = Describe("The official Go client", func() {
	It("lists the model and completes raw text", func(ctx context.Context) {
		client := start(GinkgoTB(), setup{}).openAI()
		models, err := client.Models.List(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(models.Data).To(ConsistOf(HaveField("ID", "builtin")))

		reply, err := client.Completions.New(ctx, openai.CompletionNewParams{
			Model: "builtin", Logprobs: openai.Int(2),
			Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String(keeper)},
			Stop:   openai.CompletionNewParamsStopUnion{OfString: openai.String(" as")},
		})
		Expect(err).NotTo(HaveOccurred())
		Expect(reply.Choices[0].Text).To(Equal(" counted the ships"))
		Expect(reply.Choices[0].FinishReason).To(BeEquivalentTo("stop"))
		Expect(reply.Choices[0].Logprobs.TopLogprobs).To(HaveEach(HaveLen(2)))
	})
})
