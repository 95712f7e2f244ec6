// What the peer benchmark needs of llama-bench, for a libllama that comes without
// it: one timed run after one to warm up, with the same flags and JSON keys.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-cpu.h>
#include <llama.h>

enum { BATCH = 512 };

static char **arguments;

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "%s\n", what);
    exit(1);
}

static const char *flag(const char *name) {
    for (char **word = arguments; word[0] && word[1]; word += 2) {
        if (strcmp(word[0], name) == 0) {
            return word[1];
        }
    }
    fail("a flag is missing");
}

// feed runs count random tokens through the model, so many at a time.
static void feed(struct llama_context *context, int count, int each) {
    int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    llama_token tokens[BATCH];
    for (int done = 0; done < count; done += each) {
        int n = count - done < each ? count - done : each;
        for (int i = 0; i < n; i++) {
            tokens[i] = rand() % vocabulary;
        }
        if (llama_decode(context, llama_batch_get_one(tokens, n)) != 0) {
            fail("llama_decode failed");
        }
        llama_synchronize(context);
    }
}

// Without a pool, ggml would start its threads anew for each token.
static void attach_pool(struct llama_context *context, int threads) {
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
    __typeof__(ggml_threadpool_new) *new_pool = ggml_backend_reg_get_proc_address(cpu, "ggml_threadpool_new");
    struct ggml_threadpool_params params = ggml_threadpool_params_default(threads);
    llama_attach_threadpool(context, new_pool(&params), NULL);
}

int main(int argc, char **argv) {
    (void)argc;
    arguments = argv + 1;
    int prompt = atoi(flag("-p")), reply = atoi(flag("-n")), depth = atoi(flag("-d"));
    int threads = atoi(flag("-t")), flash = atoi(flag("-fa"));

    ggml_backend_load_all_from_path(BACKENDS);
    llama_backend_init();
    struct llama_model_params loading = llama_model_default_params();
    loading.devices = (ggml_backend_dev_t[]){NULL};
    loading.n_gpu_layers = 0;
    struct llama_model *model = llama_model_load_from_file(flag("-m"), loading);
    if (!model) {
        fail("llama.cpp cannot load the model");
    }

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = depth + prompt + reply;
    params.n_threads = params.n_threads_batch = threads;
    params.type_k = params.type_v = strcmp(flag("-ctk"), "q8_0") == 0 ? GGML_TYPE_Q8_0 : GGML_TYPE_F16;
    params.flash_attn_type = flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.swa_full = false;
    struct llama_context *context = llama_init_from_model(model, params);
    if (!context) {
        fail("llama.cpp cannot make the context");
    }
    attach_pool(context, threads);

    int64_t start = 0;
    for (int timed = 0; timed < 2; timed++) {
        llama_memory_clear(llama_get_memory(context), false);
        feed(context, timed ? depth : 0, BATCH);
        start = ggml_time_us();
        feed(context, prompt, BATCH);
        feed(context, reply, 1);
    }
    printf("[{\"avg_ts\": %f, \"flash_attn\": %d}]\n", 1e6 * (prompt + reply) / (double)(ggml_time_us() - start), flash);
    return 0;
}
