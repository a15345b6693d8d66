package apicall

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Get reads an object through a typed client's Get. It returns nil, and no
// error, only when the API server says that there is no such object.
func Get[T any](ctx context.Context, c Caller, get func(context.Context, string, metav1.GetOptions) (*T, error), name string) (*T, error) {
	return Read(ctx, c, func(ctx context.Context) (*T, error) {
		object, err := get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err): // Not a gateway's 404.
			return nil, nil
		case err != nil:
			return nil, err
		}
		return object, nil
	})
}

// List reads a list through a typed client's List.
func List[T any](ctx context.Context, c Caller, list func(context.Context, metav1.ListOptions) (*T, error), options metav1.ListOptions) (*T, error) {
	return Read(ctx, c, func(ctx context.Context) (*T, error) { return list(ctx, options) })
}
