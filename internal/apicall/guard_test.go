package apicall

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

var errNodeIsBack = errors.New("the node is back")

// allowOnce is a guard that allows only the first attempt, for that long.
func allowOnce(validFor time.Duration) Guard {
	var asked atomic.Bool
	return func() (time.Duration, error) {
		if asked.Swap(true) {
			return 0, errNodeIsBack
		}
		return validFor, nil
	}
}

// deleter returns a call that goes through a real client to that handler, and the number of its requests.
func deleter(t *testing.T, config rest.Config, handler http.HandlerFunc) (func(context.Context) error, *atomic.Int32) {
	client, requests := clientOf(t, config, handler)
	return func(ctx context.Context) error {
		return client.CoreV1().Pods("ns").Delete(ctx, "pod", metav1.DeleteOptions{})
	}, requests
}

func clientOf(t *testing.T, config rest.Config, handler http.HandlerFunc) (kubernetes.Interface, *atomic.Int32) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	config.Host, config.CAData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	client, err := kubernetes.NewForConfig(&config)
	if err != nil {
		t.Fatal(err)
	}
	return client, &requests
}

func overloaded(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "2")
	http.Error(w, "later", http.StatusTooManyRequests)
}

func TestAClientsOwnRetryNeverPassesTheGuard(t *testing.T) {
	for name, config := range map[string]rest.Config{
		"our client":                   {WrapTransport: WithoutRetries},
		"another project's":            {},
		"another project's, on HTTP/1": {TLSClientConfig: rest.TLSClientConfig{NextProtos: []string{"http/1.1"}}},
	} {
		t.Run(name, func(t *testing.T) {
			call, requests := deleter(t, config, overloaded)

			err := Caller{}.GuardedWrite(t.Context(), allowOnce(time.Hour), call)

			if !errors.Is(err, errNodeIsBack) || requests.Load() != 1 {
				t.Errorf("it sent %d requests, and ended with %v", requests.Load(), err)
			}
		})
	}
}

func TestRetryAfterReachesTheCaller(t *testing.T) {
	call, requests := deleter(t, rest.Config{WrapTransport: WithoutRetries}, overloaded)
	if err := call(t.Context()); !Transient(err) || RetryDelay(err) != 2*time.Second || requests.Load() != 1 {
		t.Errorf("%v is retried after %s", err, RetryDelay(err))
	}
}

func TestAThrottledReadIsNotTakenForATimeout(t *testing.T) {
	client, _ := clientOf(t, rest.Config{WrapTransport: WithoutRetries}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "30")
		http.Error(w, "later", http.StatusTooManyRequests)
	})

	_, readErr := Get(t.Context(), Caller{}, client.CoreV1().Nodes().Get, "node")
	_, watchErr := Caller{}.Watch(t.Context(), func(ctx context.Context) (watch.Interface, error) {
		return client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{})
	})

	if !apierrors.IsTooManyRequests(readErr) || !apierrors.IsTooManyRequests(watchErr) {
		t.Errorf("the read ended with %v, and the watch with %v", readErr, watchErr)
	}
}

func TestAWriteThatQueuesInsideItsClientIsNotSentLate(t *testing.T) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(0.1, 1)
	call, requests := deleter(t, rest.Config{RateLimiter: limiter}, func(http.ResponseWriter, *http.Request) {})
	limiter.Accept()

	err := Caller{}.GuardedWrite(t.Context(), allowOnce(10*time.Millisecond), call)

	if err == nil || requests.Load() != 0 {
		t.Errorf("it sent %d requests, and ended with %v", requests.Load(), err)
	}
}

func TestAWriteThatHasLeftIsWaitedForAtShutdown(t *testing.T) {
	ctx, shutDown := context.WithCancel(t.Context())
	call, _ := deleter(t, rest.Config{}, func(http.ResponseWriter, *http.Request) {
		shutDown()
		time.Sleep(100 * time.Millisecond) // The server is slow.
	})

	if err := (Caller{}).GuardedWrite(ctx, allowOnce(time.Hour), call); err != nil {
		t.Error(err)
	}
}
