package apicall

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// RoundTripperFunc is a function that is an http.RoundTripper.
type RoundTripperFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls the function.
func (f RoundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

type byCallerKey struct{}

// withoutClientRetries marks a request as one that a Caller retries.
func withoutClientRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, byCallerKey{}, true)
}

// WithoutRetries keeps client-go from sending a write, or a Caller's read, again after a
// Retry-After. The Caller gets the API server's answer, and makes the retry. Otherwise a
// write could pass its guard, and throttling would look like a time-out.
func WithoutRetries(next http.RoundTripper) http.RoundTripper {
	return RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		clientRetries := request.Method == http.MethodGet && request.Context().Value(byCallerKey{}) == nil
		if err != nil || clientRetries || response.StatusCode < http.StatusTooManyRequests {
			return response, err
		}
		seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
		response.Header.Del("Retry-After")
		// A Status repeats the delay. An overloaded API server answers in plain text.
		if err != nil || strings.HasPrefix(response.Header.Get("Content-Type"), "application/") {
			return response, nil
		}
		_ = response.Body.Close()
		return nil, apierrors.NewGenericServerResponse(response.StatusCode, request.Method, schema.GroupResource{}, "", response.Status, seconds, true)
	})
}
