package connection

import (
	"fmt"
	"slices"

	"lifeboat.dev/lifeboat/internal/text"
)

// Completeness ends each answer, so that a script cannot take "unknown" for "none".
type Completeness struct {
	Complete bool     `json:"complete"`
	Warnings []string `json:"warnings,omitempty"`
}

// Completeness returns the warnings so far.
func (c *Connection) Completeness() Completeness {
	return Completeness{Complete: len(c.warnings) == 0, Warnings: c.warnings}
}

// Warn records why the answer is partial. A repeated warning is recorded once.
func (c *Connection) Warn(format string, args ...any) {
	if warning := text.Clean(fmt.Sprintf(format, args...)); !slices.Contains(c.warnings, warning) {
		c.warnings = append(c.warnings, warning)
	}
}

// WarnOf records a warning for each error that is not nil.
func (c *Connection) WarnOf(errs ...error) {
	for _, err := range errs {
		if err != nil {
			c.Warn("%v", err)
		}
	}
}

// ResetWarnings forgets the warnings, before the connection is used for another answer.
func (c *Connection) ResetWarnings() {
	c.warnings = nil
}
