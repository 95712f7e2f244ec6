// Package docs holds the page of the manual that the sputter command reads.
package docs

import _ "embed" // for the page

// Glossary is glossary.md, from which "sputter explain WORD" answers.
//
//go:embed glossary.md
var Glossary string
