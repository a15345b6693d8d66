// Package text makes strings from cluster objects safe to show.
package text

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Clean escapes whatever could move a cursor, start a line or reorder text, so
// that s stays text in a terminal, a log or an Event.
func Clean(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		quoted := strconv.QuoteRune(r)
		b.WriteString(quoted[1 : len(quoted)-1])
	}
	return b.String()
}

// Shorten cuts s to at most limit bytes, between characters.
func Shorten(s string, limit int) string {
	const ellipsis = "..."
	if len(s) <= limit {
		return s
	}
	end := max(0, limit-len(ellipsis))
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// Quote returns a short, quoted and escaped form of a value that anyone may have written.
func Quote(s string) string {
	return strconv.Quote(Shorten(s, 120))
}
