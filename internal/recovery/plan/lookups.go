package plan

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// lookups reads each object that verdicts depend on once per survey.
type lookups struct {
	live       Live
	namespaces memo[corev1.Namespace]
	jobs       memo[batchv1.Job]
	claims     memo[corev1.PersistentVolumeClaim]
}

func newLookups(live Live) *lookups {
	return &lookups{
		live:       live,
		namespaces: memo[corev1.Namespace]{kind: "namespace"},
		jobs:       memo[batchv1.Job]{kind: "Job"},
		claims:     memo[corev1.PersistentVolumeClaim]{kind: "claim"},
	}
}

func (l *lookups) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return l.namespaces.get(ctx, l.live.Caller, l.live.Client.CoreV1().Namespaces().Get, "", name)
}

// complete adds the pod's Job and claims.
func (l *lookups) complete(ctx context.Context, rules verdict.Rules, facts *verdict.Facts) (err error) {
	client, namespace := l.live.Client, facts.Pod.Namespace
	job, claims := rules.Lookups(facts.Pod)
	if job != "" {
		if facts.Job, err = l.jobs.get(ctx, l.live.Caller, client.BatchV1().Jobs(namespace).Get, namespace, job); err != nil {
			return err
		}
	}
	for _, name := range claims {
		claim, err := l.claims.get(ctx, l.live.Caller, client.CoreV1().PersistentVolumeClaims(namespace).Get, namespace, name)
		if err != nil {
			return err
		}
		if claim != nil {
			facts.Claims = append(facts.Claims, claim)
		}
	}
	return nil
}

// memo remembers the lookups of one kind.
type memo[T any] struct {
	kind string

	mu      sync.Mutex
	results map[string]func() (*T, error)
	// timedOut spares the other pods of a namespace the same long wait.
	timedOut map[string]error
}

func (m *memo[T]) get(ctx context.Context, caller apicall.Caller, get func(context.Context, string, metav1.GetOptions) (*T, error), namespace, name string) (*T, error) {
	key := path.Join(namespace, name)
	m.mu.Lock()
	if m.results == nil {
		m.results, m.timedOut = map[string]func() (*T, error){}, map[string]error{}
	}
	result, known := m.results[key]
	if !known {
		earlier := m.timedOut[namespace]
		result = sync.OnceValues(func() (*T, error) {
			if earlier != nil {
				return nil, earlier
			}
			object, err := apicall.Get(ctx, caller, get, name)
			return object, m.failure(namespace, key, err)
		})
		m.results[key] = result
	}
	m.mu.Unlock()
	return result()
}

func (m *memo[T]) failure(namespace, key string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("reading %s %q: %w", m.kind, key, err)
	if namespace != "" && errors.Is(err, context.DeadlineExceeded) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.timedOut[namespace] = err
	}
	return err
}
