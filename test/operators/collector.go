package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// waitForGarbageCollector waits until it knows the operators' kinds, which it looks for every 30 s.
// JobSet and LeaderWorkerSet need it to restart a group. The sign is that it deletes an orphan of theirs.
func (b *testbed) waitForGarbageCollector(ctx context.Context) error {
	configMaps := b.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	orphan, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "orphan",
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "jobset.x-k8s.io/v1alpha2", Kind: "JobSet", Name: "gone", UID: "no-jobset"},
			{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet", Name: "gone", UID: "no-leaderworkerset"},
			{APIVersion: "kueue.x-k8s.io/v1beta2", Kind: "Workload", Name: "gone", UID: "no-workload"},
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return cluster.Await(ctx, "the garbage collector to know the operators' kinds", func(ctx context.Context) (bool, error) {
		_, err := configMaps.Get(ctx, orphan.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
}
