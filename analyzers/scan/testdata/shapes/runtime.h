static inline void *tell(void *object, const char *name) {
    return ((void *(*)(void *, SEL))objc_msgSend)(object, sel_registerName(name));
}

static inline void note(void *object, const char *what) { printf("%p %s\n", object, what); }
