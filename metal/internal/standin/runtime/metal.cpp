// The stand-in's device, its method table, and the controls that tests use.
//
// Selectors, parameter types and constants here follow the declarations in
// objc2-metal and objc2-foundation 0.3.2, which are generated from Apple's
// headers. Add a method from those, never from the Go binding: a mistake copied
// from there would pass every test.
#include <pthread.h>

#include "commands.h"

// Compiles Metal source. It calls reply with the library's path, or with the compiler's diagnostics.
using Compiler = void (*)(const char *source, void (*reply)(bool compiled, const char *text));

static Compiler compiler;
static bool compiled;
static std::string compiler_output;

static Class device_class{"MTLDevice"}, string_metaclass{"+NSString"}, options_metaclass{"+MTLCompileOptions"};

struct Device : Object {
    static constexpr NSUInteger MTLResourceStorageModeShared = 0, MTLArgumentBuffersTier1 = 0, MTLArgumentBuffersTier2 = 1;
    static constexpr NSInteger MTLLibraryErrorInternal = 2, MTLLibraryErrorCompileFailure = 3;

    Device() : Object(device_class) {}

    String *name() { return autorelease(new String("Stand-in GPU")); }
    uint64_t recommendedMaxWorkingSetSize() { return uint64_t(6) << 30; }
    NSUInteger maxBufferLength() { return NSUInteger(5) << 30; }
    NSUInteger argumentBuffersSupport() { return fails("argumentBuffersSupport") ? MTLArgumentBuffersTier1 : MTLArgumentBuffersTier2; }
    Queue *newCommandQueue() { return fails("newCommandQueue") ? nullptr : new Queue; }

    bool may_allocate(NSUInteger length, NSUInteger options) {
        return require(length > 0 && length <= maxBufferLength(), "a buffer's length is 0 or above maxBufferLength") &&
               require(options == MTLResourceStorageModeShared, "the stand-in has shared storage only");
    }

    Buffer *newBufferWithLength(NSUInteger length, NSUInteger options) {
        return may_allocate(length, options) && !fails("newBufferWithLength:options:") ? new Buffer(length) : nullptr;
    }

    Buffer *newBufferWithBytesNoCopy(void *pointer, NSUInteger length, NSUInteger options, void *deallocator) {
        if (!may_allocate(length, options) || !require(deallocator == nullptr, "the stand-in runs no blocks") ||
            !require((reinterpret_cast<uintptr_t>(pointer) | length) % page_size == 0, "a no-copy buffer is not whole pages") ||
            fails("newBufferWithBytesNoCopy:length:options:deallocator:")) {
            return nullptr;
        }
        return fails("lending") ? new Buffer(length) : new Buffer(pointer, length);
    }

    Library *newLibraryWithSource(String *source, CompileOptions *options, Error **error) {
        if (!is_live(source, string_class) || !is_live(options, options_class)) {
            return nullptr;
        }
        require(options->safe_math && options->precise_functions, "fast math is on, and may delete a test for NaN");
        require(options->language_version == CompileOptions::MTLLanguageVersion3_0, "the language version is not 3.0");
        compiler(source->text.c_str(), [](bool ok, const char *text) {
            compiled = ok;
            compiler_output = text;
        });
        if (void *handle = compiled ? dlopen(compiler_output.c_str(), RTLD_NOW) : nullptr) {
            return new Library(handle);
        }
        *error = autorelease(new Error("MTLLibraryErrorDomain", MTLLibraryErrorCompileFailure, compiled ? dlerror() : compiler_output));
        return nullptr;
    }

    Pipeline *newComputePipelineStateWithFunction(Function *function, Error **error) {
        if (is_live(function, function_class) && !fails("newComputePipelineStateWithFunction:error:")) {
            return new Pipeline(*function);
        }
        *error = autorelease(new Error("MTLLibraryErrorDomain", MTLLibraryErrorInternal, "Compiler encountered an internal error"));
        return nullptr;
    }
};

// The receiver of class methods.
struct ClassObject : Object {
    using Object::Object;
    String *stringWithUTF8String(const char *text) { return autorelease(new String(text)); }
    CompileOptions *newOptions() { return new CompileOptions; }
};

static ClassObject string_receiver(string_metaclass), options_receiver(options_metaclass);

static Class *const instance_classes[] = {&string_class,  &error_class,          &buffer_class,   &options_class,
                                          &library_class, &function_class,       &pipeline_class, &queue_class,
                                          &encoder_class, &command_buffer_class, &device_class};

static void define_foundation() {
    for (Class *each : instance_classes) {
        define<&Object::retain>(*each, "retain");
        define<&Object::release>(*each, "release");
        define<&Object::respondsToSelector>(*each, "respondsToSelector:");
    }
    define<&ClassObject::stringWithUTF8String>(string_metaclass, "stringWithUTF8String:");
    define<&String::UTF8String>(string_class, "UTF8String");
    define<&Error::domain>(error_class, "domain");
    define<&Error::code>(error_class, "code");
    define<&Error::localizedDescription>(error_class, "localizedDescription");
}

static void define_resources() {
    define<&Device::name>(device_class, "name");
    define<&Device::recommendedMaxWorkingSetSize>(device_class, "recommendedMaxWorkingSetSize");
    define<&Device::maxBufferLength>(device_class, "maxBufferLength");
    define<&Device::argumentBuffersSupport>(device_class, "argumentBuffersSupport");
    define<&Device::newCommandQueue>(device_class, "newCommandQueue");
    define<&Device::newBufferWithLength>(device_class, "newBufferWithLength:options:");
    define<&Device::newBufferWithBytesNoCopy>(device_class, "newBufferWithBytesNoCopy:length:options:deallocator:");
    define<&Device::newLibraryWithSource>(device_class, "newLibraryWithSource:options:error:");
    define<&Device::newComputePipelineStateWithFunction>(device_class, "newComputePipelineStateWithFunction:error:");
    define<&Buffer::contents>(buffer_class, "contents");
    define<&Buffer::length>(buffer_class, "length");
    define<&Buffer::gpuAddress>(buffer_class, "gpuAddress");
    define<&ClassObject::newOptions>(options_metaclass, "new");
    define<&CompileOptions::setFastMathEnabled>(options_class, "setFastMathEnabled:");
    define<&CompileOptions::setLanguageVersion>(options_class, "setLanguageVersion:");
    define<&Library::newFunctionWithName>(library_class, "newFunctionWithName:");
    define<&Pipeline::threadExecutionWidth>(pipeline_class, "threadExecutionWidth");
    define<&Pipeline::maxTotalThreadsPerThreadgroup>(pipeline_class, "maxTotalThreadsPerThreadgroup");
}

static void define_commands() {
    define<&Queue::commandBuffer>(queue_class, "commandBuffer");
    define<&CommandBuffer::computeCommandEncoder>(command_buffer_class, "computeCommandEncoder");
    define<&CommandBuffer::commit>(command_buffer_class, "commit");
    define<&CommandBuffer::waitUntilCompleted>(command_buffer_class, "waitUntilCompleted");
    define<&CommandBuffer::status>(command_buffer_class, "status");
    define<&CommandBuffer::error>(command_buffer_class, "error");
    define<&Encoder::setComputePipelineState>(encoder_class, "setComputePipelineState:");
    define<&Encoder::setBytes>(encoder_class, "setBytes:length:atIndex:");
    define<&Encoder::setBuffer>(encoder_class, "setBuffer:offset:atIndex:");
    define<&Encoder::useResources>(encoder_class, "useResources:count:usage:");
    define<&Encoder::dispatchThreadgroups>(encoder_class, "dispatchThreadgroups:threadsPerThreadgroup:");
    define<&Encoder::endEncoding>(encoder_class, "endEncoding");
}

static void define_macos_15() {
    define<&CompileOptions::setMathMode>(options_class, "setMathMode:");
    define<&CompileOptions::setMathFloatingPointFunctions>(options_class, "setMathFloatingPointFunctions:");
}

EXPORT Object *objc_getClass(const char *name) {
    if (std::strcmp(name, "NSString") == 0) {
        return &string_receiver;
    }
    return std::strcmp(name, "MTLCompileOptions") == 0 ? &options_receiver : nullptr;
}

EXPORT Device *MTLCreateSystemDefaultDevice() {
    std::lock_guard<std::mutex> hold(state);
    return fails("MTLCreateSystemDefaultDevice") ? nullptr : new Device;
}

// The controls. The Go methods of the same names describe them.

EXPORT void standin_start(Compiler with) {
    compiler = with;
    define_foundation();
    define_resources();
    define_commands();
    define_macos_15();
    pthread_t gpu;
    pthread_create(&gpu, nullptr, run_gpu, nullptr);
}

EXPORT void standin_fail(const char *name, long times) {
    std::lock_guard<std::mutex> hold(state);
    ordered[name] = times;
}

EXPORT void standin_end_next(NSInteger code, const char *description, size_t dispatches) {
    std::lock_guard<std::mutex> hold(state);
    ending = {code, description, dispatches};
}

EXPORT void standin_forget(const char *name) {
    std::lock_guard<std::mutex> hold(state);
    for (Class *each : instance_classes) {
        each->methods.erase(selector(name));
    }
}

EXPORT void standin_hold(bool held) {
    std::lock_guard<std::mutex> hold(state);
    gpu_held = held;
    changed.notify_all();
}

EXPORT void standin_drain() {
    std::lock_guard<std::mutex> hold(state);
    changed.wait(state, [] { return committed.empty(); });
}

EXPORT long standin_borrowed() {
    std::lock_guard<std::mutex> hold(state);
    return borrowed_buffers;
}

EXPORT long standin_commits() {
    std::lock_guard<std::mutex> hold(state);
    return commits;
}

EXPORT long standin_live() {
    std::lock_guard<std::mutex> hold(state);
    long live = 0;
    for (Class *each : instance_classes) {
        live += each->live;
    }
    return live;
}

EXPORT const char *standin_audit() {
    std::lock_guard<std::mutex> hold(state);
    for (Class *each : instance_classes) {
        if (each->live != 0) {
            complain("leak of " + std::to_string(each->live) + " " + each->name);
            each->live = 0;
        }
    }
    static std::string report;
    report = std::move(complaints);
    complaints.clear();
    ordered.clear();
    ending = {};
    define_resources();
    define_macos_15();
    return report.c_str();
}
