package metal

import (
	"embed"
	"fmt"
	"strings"
)

// The kernels are Metal Shading Language 3.0, compiled with fast math off when
// the device opens. Keep a new one to the subset that the stand-in runs: no
// templates, function constants, bfloat or swizzles, one-dimensional threadgroups,
// and structs passed by reference.
//
//go:embed kernels/*.metal
var kernelFiles embed.FS

// source joins the kernels into one text, because a library that is compiled at
// run time can include no file. Each file may use those before it.
func source() (string, error) {
	var text strings.Builder
	for _, name := range []string{"prelude", "rows", "weights", "matrix", "pages", "attention", "pick", "experts"} {
		file, err := kernelFiles.ReadFile("kernels/" + name + ".metal")
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "#line 1 %q\n%s", name+".metal", file)
	}
	return text.String(), nil
}
