package cluster

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Hook decides what a [Proxy] does with a request. It is called concurrently.
type Hook func(Request) Fault

// Fault is what happens to one request. The zero value lets it pass.
type Fault struct {
	// Before runs first.
	Before func()

	// Status answers with this HTTP code and a metav1.Status, without forwarding.
	Status int
	// RetryAfter goes with Status, in seconds. It makes client-go retry by itself.
	RetryAfter int
	// Hang never answers, and does not forward.
	Hang bool
	// Drop closes the connection, without forwarding.
	Drop bool

	// After runs once the API server has answered, before the client hears of it.
	After func()
	// DropAfter forwards the request and loses the answer.
	DropAfter bool
	// Mute, once it is closed, loses the rest of the answer and leaves the
	// connection open. A watch then stalls without its client knowing.
	Mute <-chan struct{}
}

func (f Fault) afterForwarding() error {
	if f.After != nil {
		f.After()
	}
	if f.DropAfter {
		return errors.New("the answer is to be lost")
	}
	return nil
}

func writeStatus(w http.ResponseWriter, request *Request, fault Fault) {
	resource := schema.GroupResource{Group: request.APIGroup, Resource: request.Resource}
	status := apierrors.NewGenericServerResponse(fault.Status, request.Method, resource, request.Name,
		"injected by the test proxy", fault.RetryAfter, false).Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if fault.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(fault.RetryAfter))
	}
	w.WriteHeader(fault.Status)
	_ = json.NewEncoder(w).Encode(status) // The client may have gone.
}
