package main

import (
	"encoding/json"
	"fmt"
	"math"

	"lifeboat.dev/lifeboat/test/stats"
)

// seconds is a measured time. It is infinite for what did not happen.
type seconds float64

var never = seconds(math.Inf(1))

func (s seconds) String() string { return stats.Format(s) }

// MarshalJSON writes null for what did not happen.
func (s seconds) MarshalJSON() ([]byte, error) {
	if s == never {
		return json.Marshal(nil)
	}
	return fmt.Appendf(nil, "%.2f", float64(s)), nil
}

// UnmarshalJSON reads null as what did not happen.
func (s *seconds) UnmarshalJSON(data []byte) error {
	*s = never
	return json.Unmarshal(data, (*float64)(s)) // A null leaves the value as it is.
}
