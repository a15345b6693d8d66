// Package cluster reads the objects that verdicts depend on. It has three Readers:
// a Cache for plans, a LiveReader for the check before a write, and Listed for a simulation.
package cluster

import (
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ErrPending means that an object has not been read yet.
var ErrPending = errors.New("not read yet")

// Reader returns objects that have been read. It never blocks, so a verdict is made at
// one moment. A method that returns one object returns nil, and no error, if there is
// no such object. The caller must not modify what it gets.
type Reader interface {
	Lease(node string) (*coordinationv1.Lease, error)
	// Pods returns the pods that are bound to a node.
	Pods(node string) ([]*corev1.Pod, error)
	Namespace(name string) (*corev1.Namespace, error)
	Job(namespace, name string) (*batchv1.Job, error)
	CronJob(namespace, name string) (*batchv1.CronJob, error)
	Claim(namespace, name string) (*corev1.PersistentVolumeClaim, error)
	ResourceClaim(namespace, name string) (*resourcev1.ResourceClaim, error)
	// ResourceSlices returns the slices that belong to no node.
	ResourceSlices() ([]*resourcev1.ResourceSlice, error)
}

// key names one object, a namespace's objects, a node's pods, or all objects of a kind.
type key = types.NamespacedName
