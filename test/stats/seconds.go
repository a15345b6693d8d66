package stats

import (
	"encoding/json"
	"fmt"
	"math"
)

// Seconds is a measured time.
type Seconds float64

// Never is the time of what did not happen.
var Never = Seconds(math.Inf(1))

// Happened reports whether there is a time.
func (s Seconds) Happened() bool { return Finite(s) }

func (s Seconds) String() string { return Format(s) }

// Field is the form for a CSV file: empty for what did not happen.
func (s Seconds) Field() string {
	if !s.Happened() {
		return ""
	}
	return fmt.Sprintf("%.2f", float64(s))
}

// MarshalJSON writes null for what did not happen.
func (s Seconds) MarshalJSON() ([]byte, error) {
	if !s.Happened() {
		return json.Marshal(nil)
	}
	return []byte(s.Field()), nil
}

// UnmarshalJSON reads null as what did not happen.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	*s = Never
	return json.Unmarshal(data, (*float64)(s)) // A null leaves the value as it is.
}
