package gguf

import (
	"errors"
	"fmt"
	"math"
	"reflect"
)

// ErrMissing is what a getter's error wraps when the file lacks the key.
var ErrMissing = errors.New("missing")

// Entry is one item of metadata. Value is a bool, a string, a number of a sized
// type such as uint32, or a slice of one of those.
type Entry struct {
	Key   string
	Value any
}

// Entries returns the metadata in the order of the file. The caller must not
// change it.
func (f *File) Entries() []Entry { return f.entries }

// String returns the text stored under key.
func (f *File) String(key string) (string, error) { return get[string](f, key) }

// Bool returns the flag stored under key.
func (f *File) Bool(key string) (bool, error) { return get[bool](f, key) }

// Bools returns the array stored under key. The caller must not change it.
func (f *File) Bools(key string) ([]bool, error) { return get[[]bool](f, key) }

// Strings returns the array stored under key. The caller must not change it.
func (f *File) Strings(key string) ([]string, error) { return get[[]string](f, key) }

// Int32s returns the array stored under key. The caller must not change it.
func (f *File) Int32s(key string) ([]int32, error) { return get[[]int32](f, key) }

// Float32s returns the array stored under key. The caller must not change it.
func (f *File) Float32s(key string) ([]float32, error) { return get[[]float32](f, key) }

// Int returns the integer stored under key, whatever its width and sign.
func (f *File) Int(key string) (int, error) {
	value, err := get[any](f, key)
	if err != nil {
		return 0, err
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return int(v.Int()), nil
	case !v.CanUint():
		return 0, fmt.Errorf("metadata %s is of type %T, not an integer", key, value)
	case v.Uint() > math.MaxInt:
		return 0, fmt.Errorf("metadata %s is too large: %d", key, value)
	default:
		return int(v.Uint()), nil
	}
}

// Float returns the floating-point number stored under key.
func (f *File) Float(key string) (float64, error) {
	if wide, ok := f.values[key].(float64); ok {
		return wide, nil
	}
	value, err := get[float32](f, key)
	return float64(value), err
}

// Optional calls a getter, and returns fallback if the key is missing. A value
// of the wrong type is still an error.
func Optional[T any](getter func(key string) (T, error), key string, fallback T) (T, error) {
	value, err := getter(key)
	if errors.Is(err, ErrMissing) {
		return fallback, nil
	}
	return value, err
}

func get[T any](f *File, key string) (T, error) {
	stored, present := f.values[key]
	value, ok := stored.(T)
	switch {
	case !present:
		return value, fmt.Errorf("metadata %s is %w", key, ErrMissing)
	case !ok:
		return value, fmt.Errorf("metadata %s is of type %T, not %T", key, stored, value)
	}
	return value, nil
}

// valueTypes gives the Go type of each of GGUF's value types, by its number.
var valueTypes = [...]reflect.Type{
	0:         reflect.TypeFor[uint8](),
	1:         reflect.TypeFor[int8](),
	2:         reflect.TypeFor[uint16](),
	3:         reflect.TypeFor[int16](),
	4:         reflect.TypeFor[uint32](),
	5:         reflect.TypeFor[int32](),
	6:         reflect.TypeFor[float32](),
	7:         reflect.TypeFor[bool](),
	tagString: reflect.TypeFor[string](),
	tagArray:  nil,
	10:        reflect.TypeFor[uint64](),
	11:        reflect.TypeFor[int64](),
	12:        reflect.TypeFor[float64](),
}

const (
	tagString = 8
	tagArray  = 9
)
