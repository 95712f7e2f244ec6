// Package host asks the operating system about the machine.
package host

import (
	"cmp"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Processor is the processor's name, or its architecture if it gives none.
var Processor = sync.OnceValue(func() string { return cmp.Or(processor(), runtime.GOARCH) })

// Memory is the size of physical memory in bytes, or a container's limit if less.
var Memory = sync.OnceValue(func() int64 {
	const guess = 8 << 30 // for a sandbox that will not say
	return cmp.Or(memory(), guess)
})

// Map returns zeroed memory outside the Go heap, in huge pages where the system
// has them.
func Map(size int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		preferHugePages(memory)
	}
	return memory, err
}

// Unmap frees what Map returned.
func Unmap(memory []byte) error { return unix.Munmap(memory) }
