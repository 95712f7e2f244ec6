#define _GNU_SOURCE
#include "objc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

struct Runtime runtime;

const char *load_runtime(void) {
#define LOAD(result, name, ...) \
    if (!(runtime.name = (result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))) return #name;
    RUNTIME_FUNCTIONS(LOAD)
    runtime.stack_block_class = dlsym(RTLD_DEFAULT, "_NSConcreteStackBlock");
    return runtime.stack_block_class ? NULL : "_NSConcreteStackBlock";
}

// An Entry is a method that was replaced, under its selector, or a list of hooks
// that was installed, under its address. Entries never change, so reading takes no lock.
typedef struct Entry {
    Class owner;
    const void *key;
    IMP original;
    const struct Entry *next;
} Entry;

static const Entry *_Atomic entries;
static pthread_mutex_t installing = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local Call *innermost;

static const Entry *find(Class owner, const void *key) {
    const Entry *e = entries;
    while (e && (e->owner != owner || e->key != key)) e = e->next;
    return e;
}

static void add(Class owner, const void *key, IMP original) {
    Entry *e = malloc(sizeof *e);
    if (!e) abort();
    *e = (Entry){owner, key, original, entries};
    entries = e;
}

static void replace(Class owner, const Hook *hook) {
    SEL selector = SELECTOR(hook->selector);
    Method method = runtime.class_getInstanceMethod(owner, selector);
    if (!method || runtime.method_getImplementation(method) == hook->replacement) return;
    add(owner, selector, runtime.method_getImplementation(method));
    // Where the method is inherited this adds one, and leaves the superclass as it is.
    runtime.class_replaceMethod(owner, selector, hook->replacement, runtime.method_getTypeEncoding(method));
}

void install(id object, const Hook *hooks) {
    Class owner = runtime.object_getClass(object);
    if (find(owner, hooks)) return;
    pthread_mutex_lock(&installing);
    for (const Hook *hook = hooks; hook->selector; hook++) replace(owner, hook);
    add(owner, hooks, NULL);
    pthread_mutex_unlock(&installing);
}

static const Entry *inherited(Class from, SEL selector) {
    for (; from; from = runtime.class_getSuperclass(from)) {
        const Entry *e = find(from, selector);
        if (e) return e;
    }
    return NULL;
}

void enter(Call *call, id self, SEL selector) {
    const Entry *e = NULL;
    // The same message again is a call to super, whose method was replaced too.
    if (innermost && innermost->self == self && innermost->selector == selector) {
        e = inherited(runtime.class_getSuperclass(innermost->owner), selector);
    }
    if (!e) e = inherited(runtime.object_getClass(self), selector);
    *call = (Call){self, selector, e->owner, e->original, innermost};
    innermost = call;
}

void leave(Call *call) { innermost = call->outer; }
