// The Metal interposer. Each object that Metal hands out has its class's methods
// replaced before the program sees it:
//
//   attach.c     the functions that give a device: the way in
//   device.c     allocations, queues and pipelines
//   commands.c   a command buffer's fate, and how it ends
//   encoders.c   dispatches and copies, which ask for that fate and may be withheld
//   poison.c     what the last dispatch wrote
//   selftest.c   each fault, on command buffers of our own
//
// Selectors, signatures and constants follow objc2-metal and metal-cpp, which are
// generated from Apple's headers.
#pragma once
#include <stdatomic.h>

#include "objc.h"
#include "sputter.h"

typedef struct { NSUInteger width, height, depth; } MTLSize;
typedef struct { NSUInteger x, y, z; } MTLOrigin;

enum { StatusNotEnqueued = 0, StatusCommitted = 2, StatusCompleted = 4, StatusError = 5 };
enum { BUFFER_SLOTS = 31 };

// What a dispatch runs, and on what. Metal or the program keeps these alive.
typedef struct {
    id pipeline;
    struct Binding {
        id buffer;
        NSUInteger offset;
    } slots[BUFFER_SLOTS];
} Arguments;

// Commands is what is known of one command buffer. One thread encodes it, with
// one encoder at a time; any thread may read the atomic fields.
typedef struct {
    id buffer;
    sputter_fate fate;
    bool asked, committed;
    _Atomic bool held; // committed by the program, and not yet by us
    _Atomic(id) error;

    Arguments bound;
    Arguments last;  // of a dispatch that is still to be poisoned, if it has a pipeline
    bool unfenced;   // the open encoder has such a dispatch
    id fence;
    bool poisoned;
} Commands;

// While it is set, this thread is in the self-test, and this fate takes the place of sputter's.
extern _Thread_local const sputter_fate *rehearsal;

// Returns what does not work, or NULL. It adds to abilities those that a system may lack.
const char *self_test(id device, char *abilities);

void watch_device(id device);
// The function that a pipeline was made from, or nil.
id function_of(id pipeline);

void watch_queue(id queue);
// What is known of a command buffer or of its open encoder, or NULL.
Commands *commands_of(id object);
void set_commands(id object, Commands *commands);

// copies tells a blit encoder from a compute encoder.
void watch_encoder(id encoder, bool copies);

// Lets a later fill wait for an encoder that is about to end.
void fence_poison(Commands *commands, id encoder);
// Fills what the last dispatch wrote. No encoder may be open.
void flush_poison(Commands *commands);

// Defines a replacement that only says, once, that some work goes by unseen.
#define UNCOVERED(name, what, parameters, arguments) \
    static id name(id self, SEL selector LIST parameters) { \
        ENTER; \
        static _Atomic bool said; \
        if (!call.outer && !atomic_exchange(&said, true)) sputter_uncovered(what); \
        return FORWARD(name, arguments); \
    }
