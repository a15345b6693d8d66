package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// recordVersions writes every version of every pod, node and Lease to the record, until
// stop is called. Stop fails if one was missed, which an informer would pass over.
func (s *soak) recordVersions(ctx context.Context) (stop func() error, err error) {
	start, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(s.dir, versionsFile))
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	write := func(v *version) error {
		mu.Lock()
		defer mu.Unlock()
		return json.NewEncoder(file).Encode(v)
	}
	ctx, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	for _, kind := range []cache.WatchFuncWithContext{
		s.Client.CoreV1().Pods(metav1.NamespaceAll).Watch,
		s.Client.CoreV1().Nodes().Watch,
		s.Client.CoordinationV1().Leases(metav1.NamespaceAll).Watch,
	} {
		group.Go(func() error { return follow(ctx, kind, start.ResourceVersion, write) })
	}
	return func() error {
		cancel()
		return errors.Join(group.Wait(), file.Close())
	}, nil
}

func follow(ctx context.Context, kind cache.WatchFuncWithContext, from string, write func(*version) error) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, from, &cache.ListWatch{WatchFuncWithContext: kind})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		v := &version{Heard: time.Now(), Deleted: change.Type == watch.Deleted}
		switch object := change.Object.(type) {
		case *corev1.Pod:
			v.Pod = object
		case *corev1.Node:
			v.Node = object
		case *coordinationv1.Lease:
			v.Lease = object
		default:
			return fmt.Errorf("the record is incomplete, as a watch failed: %v", object)
		}
		v.object().SetManagedFields(nil)
		if err := write(v); err != nil {
			return err
		}
	}
	return nil
}

// saveNotes writes the rest of the record: what only the soak knows, and the programs' logs.
func (s *soak) saveNotes() error {
	s.notes.Ended = time.Now()
	data, err := json.Marshal(s.notes)
	errs := []error{err, os.WriteFile(filepath.Join(s.dir, notesFile), data, 0o600)}
	for _, p := range s.processes {
		errs = append(errs, os.WriteFile(filepath.Join(s.dir, fmt.Sprintf("%s-%d.log", p.Name(), p.PID())), []byte(p.Output()), 0o600))
	}
	return errors.Join(errs...)
}

// watchPods fills the cache by which the soak steers itself. Nothing is judged by it.
func (s *soak) watchPods(ctx context.Context) {
	factory := informers.NewSharedInformerFactory(s.Client, 0)
	s.pods = factory.Core().V1().Pods().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
}

// podsIn returns the latest version of each pod in a namespace.
func (s *soak) podsIn(namespace string) []*corev1.Pod {
	pods, _ := s.pods.Pods(namespace).List(labels.Everything()) // It fails only for an object with no metadata.
	return pods
}
