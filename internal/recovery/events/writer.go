// Package events writes Events that outlive a short run and are not repeated.
//
// client-go's recorder writes in the background, which loses the last Events of
// a process, and it names them by the time, which makes each run add another.
package events

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/text"
)

const (
	component  = "lifeboat-descheduler"
	maxMessage = 1024
	writers    = 16

	// An Event is offered again after remember, in case it has expired, and
	// after retry if it could not be written.
	remember = 10 * time.Minute
	retry    = 10 * time.Second
	// lastWords is how long Flush goes on after its context has ended.
	lastWords = time.Second
)

// Event is something to tell about an object.
type Event struct {
	Subject corev1.ObjectReference
	// Fallback, if set, takes the Event when the subject's namespace refuses it.
	Fallback *corev1.ObjectReference
	Type     string
	Reason   string
	// State tells apart Events of one subject and reason. While it stays the same, they are one Event.
	State   string
	Message string

	added time.Time
}

// Writer collects Events and writes them on demand.
type Writer struct {
	client kubernetes.Interface
	caller apicall.Caller
	clock  clock.PassiveClock

	mu         sync.Mutex
	pending    []Event
	quietUntil map[string]time.Time
}

// NewWriter returns a Writer with nothing to write.
func NewWriter(client kubernetes.Interface, caller apicall.Caller, clock clock.PassiveClock) *Writer {
	return &Writer{client: client, caller: caller, clock: clock, quietUntil: map[string]time.Time{}}
}

// Add queues an Event, and reports whether it is new to this Writer.
func (w *Writer) Add(event Event) bool {
	name, now := event.name(), w.clock.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Before(w.quietUntil[name]) {
		return false
	}
	w.quietUntil[name] = now.Add(remember)
	event.added = now
	w.pending = append(w.pending, event)
	return true
}

// Flush writes the queued Events. It carries on for a moment after ctx has
// ended, so that a run that is cut short still says what it did.
func (w *Writer) Flush(ctx context.Context) error {
	pending := w.take()
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })()

	errs := make([]error, len(pending))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), writers, len(pending), func(i int) {
		errs[i] = w.write(writing, pending[i])
	})
	var first error
	for i, err := range errs {
		if err != nil {
			w.retryLater(pending[i], err)
			if first == nil {
				first = fmt.Errorf("writing the Event %s: %w", pending[i].Reason, err)
			}
		}
	}
	return first
}

func (w *Writer) take() []Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	pending, now := w.pending, w.clock.Now()
	w.pending = nil
	maps.DeleteFunc(w.quietUntil, func(_ string, until time.Time) bool { return !now.Before(until) })
	return pending
}

// retryLater keeps an Event through a transient failure, as its pod may be gone
// and so never give rise to it again.
func (w *Writer) retryLater(event Event, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if apicall.Transient(err) && w.clock.Since(event.added) < remember {
		w.pending = append(w.pending, event)
	} else {
		w.quietUntil[event.name()] = w.clock.Now().Add(retry)
	}
}

func (w *Writer) write(ctx context.Context, event Event) error {
	err := w.create(ctx, event, event.Subject, event.Message)
	if event.Fallback == nil || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return err
	}
	message := fmt.Sprintf("%s %s/%s: %s", event.Subject.Kind, event.Subject.Namespace, event.Subject.Name, event.Message)
	if second := w.create(ctx, event, *event.Fallback, message); second != nil {
		return errors.Join(err, second)
	}
	return nil
}

func (w *Writer) create(ctx context.Context, event Event, subject corev1.ObjectReference, message string) error {
	now := metav1.NewTime(w.clock.Now())
	object := &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Name: event.name(), Namespace: subject.Namespace},
		InvolvedObject:      subject,
		Type:                event.Type,
		Reason:              event.Reason,
		Message:             text.Shorten(text.Clean(message), maxMessage),
		Source:              corev1.EventSource{Component: component},
		ReportingController: component,
		FirstTimestamp:      now,
		LastTimestamp:       now,
		Count:               1,
	}
	if object.Namespace == "" {
		object.Namespace = metav1.NamespaceDefault
	}
	return w.caller.Write(ctx, func(ctx context.Context) error {
		_, err := w.client.CoreV1().Events(object.Namespace).Create(ctx, object, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

// name follows from the subject, so that every pass and every process arrives at the same one.
func (e Event) name() string {
	const maxPrefix = 200
	sum := sha256.Sum256([]byte(strings.Join([]string{e.Subject.Namespace, e.Subject.Name, string(e.Subject.UID), e.Reason, e.State}, "\x00")))
	prefix := e.Subject.Name[:min(len(e.Subject.Name), maxPrefix)]
	return fmt.Sprintf("%s.%x", strings.TrimRight(prefix, ".-"), sum[:8])
}
