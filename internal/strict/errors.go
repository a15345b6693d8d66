package strict

import (
	"errors"
	"slices"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
)

// maxErrors is how many mistakes are reported at a time.
const maxErrors = 20

// FirstErrors cuts an aggregate to its first few errors, and returns any other error as it is.
// The time that an aggregate takes to print is quadratic in its length.
func FirstErrors(err error) error {
	var aggregate utilerrors.Aggregate
	if !errors.As(err, &aggregate) {
		return err
	}
	all := utilerrors.Flatten(aggregate).Errors()
	if len(all) <= maxErrors {
		return err
	}
	return utilerrors.NewAggregate(append(slices.Clone(all[:maxErrors]), errors.New("and more")))
}
