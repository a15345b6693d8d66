package apicall

import (
	"context"
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFailuresAreToldApart(t *testing.T) {
	status := func(code int32, message string) error {
		return fmt.Errorf("calling: %w", &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}})
	}
	for _, tc := range []struct {
		err  error
		want string
	}{
		{context.DeadlineExceeded, "transient"},
		{status(429, "too many requests"), "transient"},
		{status(500, `failed calling webhook "guard.example.com": connection refused`), "transient"},
		{status(401, "unauthorized"), "persistent"},
		{status(403, "pods is forbidden"), "persistent"},
		{status(422, "invalid"), "persistent"},
		{status(429, `admission webhook "guard.example.com" denied the request: later`), "refused"},
		{status(403, `admission webhook "guard.example.com" denied the request: no`), "refused"},
		{status(403, `poddisruptionbudget.policy "db" is forbidden: too many evictions`), "refused"},
		{errors.New(`error when evicting pod (ignoring) "a": Cannot evict pod as it would violate the pod's disruption budget`), "refused"},
	} {
		for kind, is := range map[string]bool{"transient": Transient(tc.err), "persistent": Persistent(tc.err), "refused": Refused(tc.err)} {
			if is != (kind == tc.want) {
				t.Errorf("%v: %s is %t", tc.err, kind, is)
			}
		}
	}
}
