package diagnose

// A sign is one failure, and the ways in which logs tell of it.
type sign struct {
	// what failed, and what a user sees if the engine does not handle it.
	what, sees string
	// phrases are in the syntax of [compile]. Any one of them shows the sign.
	phrases []string
	// with, if set, are phrases of which one must be in the log too.
	with []string
	// faults replay it on sputter's engine. With none, the first scenario does.
	faults    []string
	scenarios []string
	// source is a public report that shows it, under https://github.com/.
	source string
	// vague means that an earlier sign with this kind of fault says it better.
	vague bool
}

const (
	unwritten = "Its results were never written. An engine that reads them anyway gives !!!! or garbled text, and reports success."
	refused   = "The model or the request fails. An engine that does not check for a refused buffer crashes, or computes on nothing."
	lost      = "Every later call on that device fails. An engine that does not expect it aborts, hangs or reads stale results."
	midReply  = " phase=decode nth=5"
)

var oneToken = []string{
	"!!!!!!!!!!!!", "@@@@@@@@@@@@@@@@", "GGGGGGGGGGGGGGGG",
	"<unk><unk><unk><unk><unk><unk><unk><unk>", "<unused#><unused#><unused#><unused#><unused#><unused#><unused#><unused#>",
}

// signs has causes before their consequences, and both before mere symptoms: the
// first that a log shows is the one to replay.
var signs = []sign{
	// Metal names its errors in a description, in an IOGPU or IOAccel constant,
	// and by a code. llama.cpp, MLX, PyTorch, candle and MoltenVK pass them on.
	{
		what: "A Metal command buffer ran out of GPU memory.", sees: unwritten,
		phrases: []string{
			"CallbackErrorOutOfMemory", "Insufficient Memory (00000008", "IOAF code 8", "MTLCommandBufferErrorOutOfMemory",
			"MTLCommandBufferErrorDomain {code|error} 8",
			"command buffer * Insufficient Memory", "command buffer * out of memory",
		},
		faults:    []string{"fail error=oom residue=zero" + midReply + " times=forever"},
		scenarios: []string{"oom-decode", "early-chunk-oom", "load-oom"},
		source:    "ollama/ollama/issues/6257",
	},
	{
		what: "A kernel touched GPU memory that was not its own, and Metal ended its command buffer.",
		sees: "Its results are partly junk. An engine that reads them anyway gives wrong text, an early end or ids that are no tokens.",
		phrases: []string{
			"CallbackErrorPageFault", "GPU Address Fault", "IOAF code 11", "MTLCommandBufferErrorPageFault",
			"MTLCommandBufferErrorDomain {code|error} 3",
		},
		faults:    []string{"fail error=page-fault ran=50% residue=junk" + midReply},
		scenarios: []string{"page-fault"},
		source:    "Blaizzy/mlx-vlm/issues/697",
	},
	{
		what: "A command buffer hung the GPU, which was reset.", sees: unwritten,
		phrases: []string{
			"CallbackErrorHang",
			"GPU Hang {Error|ecode}",
			"IOAF code 3",
			"due to GPU hang",
			"GPU hung on one of our command buffers",
		},
		faults:    []string{"fail error=hang ran=50%" + midReply},
		scenarios: []string{"gpu-hang", "submissions-ignored"},
		source:    "flutter/flutter/issues/153574",
	},
	{
		what: "A command buffer ran for too long, and the GPU's driver ended it.", sees: unwritten, vague: true,
		phrases: []string{
			"CallbackErrorTimeout",
			"GPU Timeout Error",
			"IOAF code 2",
			"MTLCommandBufferErrorTimeout",
			"MTLCommandBufferErrorDomain {code|error} 2",
			"ring {gfx|comp|sdma} * timeout, {signaled seq|but soft recovered}",
		},
		faults:    []string{"fail error=timeout ran=50%" + midReply},
		scenarios: []string{"watchdog-kill", "gpu-hang"},
		source:    "jundot/omlx/issues/2029",
	},
	{
		what: "macOS ended a command buffer that kept the GPU from the display for too long.", sees: unwritten,
		phrases:   []string{"Impacting Interactivity"},
		faults:    []string{"fail error=interactivity ran=75%" + midReply},
		scenarios: []string{"watchdog-kill"},
		source:    "jundot/omlx/issues/1387",
	},
	{
		what: "iOS refused a command buffer, because the app was in the background.",
		sees: "The GPU works again in the foreground, but an engine may abort, or fail every request until it is loaded again.",
		phrases: []string{
			"BackgroundExecutionNotPermitted", "to submit GPU work from background", "IOAF code 6", "MTLCommandBufferErrorNotPermitted",
			"MTLCommandBufferErrorDomain {code|error} 7",
		},
		faults:    []string{"fail error=not-permitted" + midReply},
		scenarios: []string{"background-rejection"},
		source:    "EricLBuehler/mistral.rs/issues/1974",
	},
	{
		what: "A Metal command buffer used a resource that was no longer valid.", sees: unwritten,
		phrases:   []string{"CallbackErrorInvalidResource", "Invalid Resource (00000009", "IOAF code 9", "MTLCommandBufferErrorDomain code 9"},
		faults:    []string{"fail error=internal" + midReply},
		scenarios: []string{"middle-layer-failure"},
		source:    "Blaizzy/mlx-vlm/issues/270",
	},
	{
		what: "A Metal command buffer ended in an internal error, which is often a kernel that ran for too long.", sees: unwritten,
		phrases:   []string{"Internal Error (0000000e", "Internal Error (IOAF code", "command buffer * Internal Error"},
		faults:    []string{"fail error=internal ran=50%" + midReply},
		scenarios: []string{"middle-layer-failure", "status-before-wait"},
		source:    "ml-explore/mlx/issues/1231",
	},
	{
		what: "The GPU was reset for another command buffer's fault, and this one was thrown away.", sees: unwritten,
		phrases:   []string{"InnocentVictim", "victim of GPU error", "IOAF code 5"},
		faults:    []string{"fail error=victim" + midReply},
		scenarios: []string{"gpu-hang"},
		source:    "cubist38/mlx-openai-server/issues/169",
	},
	{
		what: "After earlier GPU errors, Metal ignores every command buffer of this process.",
		sees: "Nothing runs until the process restarts. An engine that does not check prints random characters.",
		phrases: []string{
			"SubmissionsIgnored", "for causing prior/excessive GPU errors", "IOAF code 4",
			"MTLCommandBufferErrorDomain {code|error} 4",
		},
		faults:    []string{"fail error=ignored residue=junk" + midReply + " times=forever"},
		scenarios: []string{"submissions-ignored"},
		source:    "ggml-org/llama.cpp/issues/8886",
	},

	// Vulkan and wgpu say only that memory ran out, or that the device is lost.
	{
		what: "A submission to the GPU's queue was refused for want of memory.", sees: unwritten,
		phrases: []string{
			"Queue{::submit|Submit2|Submit2KHR} * {OutOfDeviceMemory|Not enough memory left|Out of Memory}",
			"QueueSubmit failed -2",
			"Not enough memory for command submission",
		},
		faults:    []string{"fail error=oom residue=zero" + midReply},
		scenarios: []string{"oom-decode"},
		source:    "ruffle-rs/ruffle/issues/16980",
	},
	{
		what: "The GPU device was lost, as when a submission runs past the driver's time limit.", sees: lost, vague: true,
		phrases: []string{
			"{Error|Err value|DeviceError|VkResult|panicked|fatal|vulkan|wgpu|webgpu|GPU|parent} DeviceLost",
			"DeviceLost{Error|Exception| on| in| during| while}",
			"Lost VkDevice", "ErrorDeviceRemoved", "command buffer * Device Removed", "MTLCommandBufferErrorDomain {code|error} 11",
			"device {is|was|has been} lost",
			"because the context is lost",
			"{QueueSubmit|WaitForFences|QueueWaitIdle|DeviceWaitIdle} {failed|returned} {|with} {|error|code} -4",
		},
		faults:    []string{"fail error=removed" + midReply + " times=forever"},
		scenarios: []string{"submissions-ignored", "gpu-hang"},
		source:    "ggml-org/llama.cpp/issues/21724",
	},
	{
		what: "A wait for the GPU passed its deadline, with the work still not done.",
		sees: "An engine with no deadline hangs. One that takes the timeout for an ending reads results that are not there.",
		phrases: []string{
			"{WaitForFences|WaitSemaphores} * VK_TIMEOUT",
			"Waiting for {fences|the GPU|command buffer} timed out",
			"timed out waiting {for|on} {|the} {GPU|fence|command buffer}",
			"the command buffer had not ended", "{poll|PollError} Timeout", "{fence|command buffer} {|wait} timed out",
		},
		faults:    []string{"stall" + midReply},
		scenarios: []string{"endless-wait", "slow-token"},
		source:    "turanszkij/WickedEngine/issues/1061",
	},

	// Failures that name no cause.
	{
		what: "A Metal command buffer ended in status 5, Error. The log does not say why; running out of memory is one cause.", sees: unwritten, vague: true,
		phrases:   []string{"command buffer * failed with status 5"},
		faults:    []string{"fail error=oom residue=zero" + midReply + " times=forever"},
		scenarios: []string{"oom-decode", "status-before-wait"},
		source:    "ggml-org/llama.cpp/pull/6987",
	},
	{
		what: "Work on the GPU failed. The log does not say why.", sees: unwritten, vague: true,
		phrases: []string{
			"command buffer exited with error status", "Execution of the command buffer was aborted", "Command buffer execution failed",
			"Command buffer had following error",
			"command buffer * failed with status", "command buffer {failed|error}", "MTLCommandBufferStatusError", "Error Domain=MTLCommandBufferErrorDomain",
			"backend is in error state", "graph_compute_async failed with error -1", "failed to decode, ret = -3", "llama_decode returned -3",
		},
		faults:    []string{"fail error=internal" + midReply},
		scenarios: []string{"middle-layer-failure", "status-before-wait"},
		source:    "pytorch/pytorch/pull/193571",
	},

	// Refused allocations.
	{
		what: "The GPU refused the memory for the KV cache.", sees: refused,
		phrases:   []string{"failed to allocate buffer for kv cache", "failed to allocate memory for the kv cache", "failed to allocate 'kv' buffer"},
		faults:    []string{"alloc role=kv times=forever"},
		scenarios: []string{"allocation-refused"},
		source:    "ggml-org/llama.cpp/issues/8101",
	},
	{
		what: "The GPU refused the memory for a pass's working buffers.", sees: refused,
		phrases:   []string{"failed to allocate compute * buffers", "ggml_gallocr_reserve_n * failed to allocate"},
		faults:    []string{"alloc role=scratch times=forever"},
		scenarios: []string{"allocation-refused"},
		source:    "ggml-org/llama.cpp/issues/15009",
	},
	{
		what: "The GPU refused the memory for the model's weights.", sees: refused,
		phrases:   []string{"error loading model * to allocate * buffer", "failed to allocate 'data' buffer", "buffer 'data' size # is larger than buffer maximum"},
		faults:    []string{"alloc role=weights phase=load"},
		scenarios: []string{"weights-refused"},
		source:    "ggml-org/llama.cpp/issues/14698",
	},
	{
		what: "PyTorch refused an allocation that would pass its limit on GPU memory.", sees: refused, vague: true,
		phrases:   []string{"MPS backend out of memory", "Invalid buffer size: # * GB", "Invalid buffer size: # * GiB", "{CUDA|HIP} out of memory"},
		faults:    []string{"alloc times=forever"},
		scenarios: []string{"allocation-refused"},
		source:    "Comfy-Org/ComfyUI/issues/8984",
	},
	{
		what: "Metal refused a buffer: it was too large, or one too many.", sees: refused, vague: true,
		phrases: []string{
			"[metal::malloc]", "greater than the maximum allowed buffer size", "malloc * Unable to allocate # bytes",
			"Failed to create metal resource: Buffer", "ggml_metal * failed to allocate", "failed to allocate buffer, size",
			"ggml_metal_get_buffer * buffer is nil",
		},
		faults:    []string{"alloc times=forever"},
		scenarios: []string{"allocation-refused", "weights-refused"},
		source:    "lmstudio-ai/lmstudio-bug-tracker/issues/2240",
	},
	{
		what: "The GPU refused an allocation.", sees: refused, vague: true,
		phrases: []string{
			"out of {device|GPU|video|host} memory",
			"{Metal|Vulkan|GPU|WebGPU|wgpu|CUDA|ROCm} {|error|ran} out of memory",
			"create_buffer * {out of memory|greater than the maximum buffer size}",
			"Device memory allocation of size # failed",
			"Not enough memory left",
			"{vkAllocateMemory|cudaMalloc} failed",
			"{failed|unable} to allocate * buffer of size",
			"{failed|unable} to {allocate|create} {|a} {Metal|MTL|GPU|Vulkan|device} buffer",
			"failed to allocate {GPU|device|Vulkan} memory",
			"{newBufferWithLength|newBufferWithBytes|makeBuffer} * {returned nil|failed}",
		},
		faults:    []string{"alloc times=forever"},
		scenarios: []string{"allocation-refused", "weights-refused"},
		source:    "ggml-org/llama.cpp/issues/12817",
	},

	// Numbers that are not finite, and ids that are no tokens.
	{
		what: "Argmax found no best token, as when every logit is NaN, and returned the number that it starts from.",
		sees: "The detokenizer or the next embedding indexes with it, and crashes.",
		phrases: []string{
			"{token|tok|argmax|sampled|next token} {|id|ids|index|idx|returned} {2147483647|4294967295|18446744073709551615|0x7fffffff|0xffffffff|INT_MAX}",
			"{index|id|the index is|which is|KeyError|out of range} 2147483647",
		},
		faults:    []string{"poison target=logits value=nan" + midReply, "pick id=2147483647" + midReply},
		scenarios: []string{"nan-row", "verify-nan-row"},
		source:    "lightseekorg/tokenspeed/pull/552",
	},
	{
		what: "The logits held NaN or Inf when a token was to be picked.", vague: true,
		sees: "A sampler that checks throws or aborts. One that does not gives !!!! or an id that is no token.",
		phrases: []string{
			"probability tensor contains either",
			"A weight is {negative, too large or not a valid number|invalid in distribution}",
			"failed to sample token",
			"max = nan, sump = nan",
			"GGML_ASSERT(iter != probs.end())",
			"sampler_dist_apply * Assertion * found",
			"{NaN|NaNs|NaN or Inf|NaN/Inf|Inf/NaN|non-finite} {|values} {|detected|found} {|in|in the|in output} {logits|logit|logprobs|probability|probabilities}",
			"{logits|logit|logprob|probabilities} {|are|are all|is|contain|contains|contained|have|has|sum to|tensor|array} {NaN|NaNs|non-finite}",
			"logits {contain|contains|contained|are all} Inf",
		},
		faults:    []string{"poison target=logits value=nan" + midReply},
		scenarios: []string{"nan-row", "one-bad-logit", "activation-overflow"},
		source:    "ollama/ollama/issues/12113",
	},
	{
		what: "The model's output held NaN.", vague: true,
		sees: "An embedding or a score is NaN. In a reply it becomes !!!! or an id that is no token.",
		phrases: []string{
			"unsupported value: NaN",
			"nan,[#]nan,[#]nan",
			"{tensor|array}([nan, nan",
			"tensor with {|all} NaNs",
			"PPL = nan",
			"{found|detected|encountered} NaN {value|values|in}",
			"{NaN|NaNs|NaN or Inf|NaN/Inf|non-finite} {|value|values} {detected|found|encountered}",
			"{hidden state|hidden states|activations|embedding|tensor|output} {is|are|contain|contains|has} {NaN|NaNs}",
		},
		faults:    []string{"poison target=hidden value=nan layer=1 phase=prefill"},
		scenarios: []string{"activation-overflow", "damaged-weights"},
		source:    "ollama/ollama/issues/9639",
	},
	{
		what: "A token id was outside the vocabulary.", vague: true,
		sees: "The detokenizer throws, or the next embedding reads past its table.",
		phrases: []string{
			"out of range integral type conversion attempted",
			"token {|id} # {|is} {out of|outside|outside of|outside the|out of the} {vocabulary|vocab|range|bounds}",
			"piece id is out of range", "StreamInput must be either an integer",
			"invalid token {[#] =|id} #",
		},
		faults:    []string{"pick id=-1" + midReply},
		scenarios: []string{"placeholder-id", "id-past-vocabulary"},
		source:    "vllm-project/vllm/pull/48567",
	},

	// Room.
	{
		what: "The KV memory that requests share was used up.",
		sees: "Requests fail in mid-reply, often all at once. An engine that ignores it repeats one token.",
		phrases: []string{
			"failed to find free space in the KV cache", "failed to find a memory slot for batch", "could not find a KV slot", "NoKvSlot",
			"KV cache {|is} {full|exhausted}", "kv_exhausted", "too big compared to KV size", "Context size has been exceeded",
			"failed to decode, ret = 1", "llama_decode returned 1",
		},
		faults:    []string{"kv-limit tokens=32"},
		scenarios: []string{"kv-exhausted", "shared-kv-pool"},
		source:    "ggml-org/llama.cpp/issues/4185",
	},
	{
		what: "A prompt was longer than the window, and was cut to fit.",
		sees: "A reply that reports success, and knows nothing of the part that was dropped.",
		phrases: []string{
			"truncating input prompt",
			"input truncated, n_ctx",
		},
		scenarios: []string{"prompt-too-long"},
		source:    "ollama/ollama/issues/10368",
	},
	{
		what: "A reply ran into the end of the window.", vague: true,
		sees: "The reply stops in mid-sentence. An engine that does not check for room writes past its KV.",
		phrases: []string{
			"context shift is disabled",
			"slot context shift, n_keep",
			"context {|is} full and", "context size exceeded",
		},
		scenarios: []string{"kv-overflow", "window-growth"},
		source:    "ggml-org/llama.cpp/pull/13577",
	},
	{
		what: "A prompt was longer than the window.", vague: true,
		sees: "The request is refused. An engine that does not check cuts the prompt, or sends an empty reply.",
		phrases: []string{
			"{exceed|exceeds|exceeded|longer than|greater than|larger than} {|the} {|model's|specified} {|available|maximum|max} " +
				"{context size|context length|context window|model length|sequence length}",
			"context {length|window|limit} {exceeded|overflow}",
			"context overflow",
			"{prompt|input} {|is} too long",
			"maximum context length is # tokens. However",
			"Trying to keep the first # tokens",
			"Cannot truncate prompt with n_keep",
		},
		scenarios: []string{"prompt-too-long", "empty-stream", "kv-overflow"},
		source:    "ggml-org/llama.cpp/pull/15780",
	},

	// Symptoms and warnings.
	{
		what: "The reply is one token over and over, as when the logits are NaN.", vague: true,
		sees:      "Nonsense that runs to the token limit, and is reported as a success.",
		phrases:   oneToken,
		with:      []string{"NaN", "NaNs", "vllm", "cuda", "rocm", "float16"},
		faults:    []string{"poison target=logits value=nan" + midReply + " times=forever"},
		scenarios: []string{"one-bad-logit", "nan-row", "oom-decode"},
		source:    "vllm-project/vllm/issues/14126",
	},
	{
		what: "The reply is one token over and over. Either failed work left the logits zero, or they are NaN.", vague: true,
		sees:      "Nonsense that runs to the token limit, and is reported as a success.",
		phrases:   oneToken,
		faults:    []string{"fail error=oom residue=zero" + midReply + " times=forever"},
		scenarios: []string{"oom-decode", "one-bad-logit", "nan-row"},
		source:    "ollama/ollama/issues/5668",
	},
	{
		what:      "The reply repeated one token until it was cut off, as when decode steps stop running.",
		sees:      "One token over and over, and a stream that may close with no ending.",
		phrases:   []string{"token repeat limit reached"},
		faults:    []string{"skip" + midReply + " times=forever"},
		scenarios: []string{"repeated-token"},
		source:    "ibm-granite/granite-3.1-language-models/issues/4",
	},
	{
		what: "More is allocated than Metal can keep on the GPU, so a command buffer may run out of memory.", vague: true,
		sees:      "Nothing yet, or slow replies. Once a command buffer fails, !!!! or garbled text.",
		phrases:   []string{"greater than the recommended max working set size"},
		faults:    []string{"fail error=oom residue=zero" + midReply + " times=forever"},
		scenarios: []string{"oom-decode", "load-oom"},
		source:    "ggml-org/llama.cpp/issues/5206",
	},
}
