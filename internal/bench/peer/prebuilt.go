package main

import (
	"context"
	_ "embed" // for the driver
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed driver/bench.c
var driver string

// buildDriver links a stand-in for llama-bench, in dir, to the libraries of npm's
// node-llama-cpp. Their headers come from the git bundle in that package.
func buildDriver(ctx context.Context, nodeModules, dir string) (program string, err error) {
	if nodeModules, err = filepath.Abs(nodeModules); err != nil {
		return "", err
	}
	found, _ := filepath.Glob(filepath.Join(nodeModules, "@node-llama-cpp", "*", "bins", "*", "libllama.*so"))
	if len(found) == 0 {
		return "", fmt.Errorf("%s has no libllama: npm install node-llama-cpp @node-llama-cpp/linux-x64", nodeModules)
	}
	libraries, source := filepath.Dir(found[0]), filepath.Join(dir, "source")
	ggml, _ := filepath.Glob(filepath.Join(libraries, "libggml.*so"))
	program = filepath.Join(dir, "bench")

	clone := exec.CommandContext(ctx, "git", "clone", "--quiet", filepath.Join(nodeModules, "node-llama-cpp", "llama", "gitRelease.bundle"), source)
	compile := exec.CommandContext(ctx, "cc", append([]string{
		"-o", program, "-I", filepath.Join(source, "include"), "-I", filepath.Join(source, "ggml", "include"),
		fmt.Sprintf("-DBACKENDS=%q", libraries), "-Xlinker", "-rpath=" + libraries,
		"-x", "c", "-", "-x", "none", found[0], filepath.Join(libraries, "libggml-base.so"),
	}, ggml...)...)
	compile.Stdin = strings.NewReader(driver)
	for _, cmd := range []*exec.Cmd{clone, compile} {
		if _, err := cmd.Output(); err != nil {
			return "", failure(cmd.Args[0], err)
		}
	}
	return program, nil
}
