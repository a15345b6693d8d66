package fence

import (
	"context"
	"fmt"
	"io"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/text"
)

// recordFence leaves an Event on a node that was fenced or unfenced. The node has already changed, so a failure is only a warning.
func recordFence(ctx context.Context, c *connection.Connection, clock clock.Clock, errOut io.Writer, node *corev1.Node, fenced bool) {
	event := events.Fenced(node, fenced, describeUser(ctx, c), clock.Now())
	event.Source = "kubectl-lifeboat"
	writer := events.NewWriter(c.Client, c.Caller, clock)
	writer.Add(ctx, event)
	if err := writer.Flush(ctx); err != nil {
		_, _ = fmt.Fprintln(errOut, "Warning: no Event says who did this:", text.Clean(err.Error()))
	}
}

// describeUser names the user as the API server has authenticated them.
func describeUser(ctx context.Context, c *connection.Connection) string {
	review, err := apicall.Read(ctx, c.Caller, func(ctx context.Context) (*authenticationv1.SelfSubjectReview, error) {
		return c.Client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	})
	if err != nil || review.Status.UserInfo.Username == "" {
		return "a user whom the API server did not name"
	}
	return "the user " + text.Quote(review.Status.UserInfo.Username)
}
