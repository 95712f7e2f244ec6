// Package spell names the valid word that a mistyped one is nearest to.
package spell

import (
	"fmt"
	"strings"
)

// longest bounds the part of a word that is compared and quoted.
const longest = 64

// Unknown is the error for a word that is not in valid, which is not empty.
func Unknown(what, word string, valid []string) error {
	word = word[:min(len(word), longest)]
	nearest := valid[0]
	for _, candidate := range valid[1:] {
		if distance(strings.ToLower(word), candidate) < distance(strings.ToLower(word), nearest) {
			nearest = candidate
		}
	}
	return fmt.Errorf("unknown %s %q: did you mean %q? (valid: %s)", what, word, nearest, strings.Join(valid, ", "))
}

// Slip reports whether word is one edit from meant, letter case aside.
func Slip(word, meant string) bool {
	return len(word) <= longest && distance(strings.ToLower(word), meant) <= 1
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			substitute := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				substitute++
			}
			d[i][j] = min(substitute, d[i-1][j]+1, d[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
