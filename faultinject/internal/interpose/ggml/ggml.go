// Package ggml is the interposer for llama.cpp's libraries. It sits above any
// backend, and so can tell of batches, graphs and tensors where a GPU's API shows
// only buffers. c/ggml.c lists the events and orders that it adds to the protocol.
package ggml

import (
	"embed"
	"io/fs"

	"github.com/sputter/sputter/faultinject/internal/interpose"
)

//go:embed c
var files embed.FS

var source, _ = fs.Sub(files, "c") // fails only for an invalid name

// Interposer is for package llamaserver, which alone knows its events.
var Interposer = &interpose.Interposer{Name: "ggml", Source: source, Env: interpose.Preload}
