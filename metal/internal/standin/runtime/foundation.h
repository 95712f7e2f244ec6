// As much of Foundation as Metal's callers use.
#pragma once
#include "objc.h"

inline Class &string_class = declare("NSString"), &error_class = declare("NSError"), &array_class = declare("NSArray"),
             &dictionary_class = declare("NSDictionary");

struct String : Object {
    std::string text;

    explicit String(std::string text) : Object(string_class), text(std::move(text)) {}
    void dealloc() override { text.assign(text.size(), '?'); }
    const char *UTF8String() { return text.c_str(); }
};

struct Error : Object {
    std::string domain_name, description;
    NSInteger number;

    Error(const char *domain, NSInteger code, std::string text)
        : Object(error_class), domain_name(domain), description(std::move(text)), number(code) {}
    String *domain() { return autorelease(new String(domain_name)); }
    NSInteger code() { return number; }
    String *localizedDescription() { return autorelease(new String(description)); }
};

// It owns its items.
struct Array : Object {
    std::vector<Object *> items;

    explicit Array(std::vector<Object *> items) : Object(array_class), items(std::move(items)) {}
    NSUInteger count() { return items.size(); }
    Object *objectAtIndex(NSUInteger i) { return require(i < items.size(), "an index is outside its array") ? items[i] : nullptr; }

    void dealloc() override {
        for (Object *item : items) {
            item->release();
        }
    }
};

// It has one entry, of strings.
struct Dictionary : Object {
    std::string key, value;

    Dictionary(std::string key, std::string value) : Object(dictionary_class), key(std::move(key)), value(std::move(value)) {}
};

struct Labelled : Object {
    std::string text;

    using Object::Object;
    void setLabel(String *label) { text = is_live(label, string_class) ? label->text : ""; }
    String *label() { return text.empty() ? nullptr : autorelease(new String(text)); }
};
