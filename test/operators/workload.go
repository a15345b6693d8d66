package main

import (
	"context"
	"embed"
	"errors"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	queueLabel = "kueue.x-k8s.io/queue-name"
	// localQueue is the name of the one in kueue-queues.yaml.
	localQueue      = "team"
	kueueAnnotation = "kueue.x-k8s.io/safe-to-forcefully-delete"
	// waitingJob is the name of the Job that waits for quota.
	waitingJob = "waiting"
)

var clusterQueues = schema.GroupVersionResource{Group: "kueue.x-k8s.io", Version: "v1beta2", Resource: "clusterqueues"}

//go:embed manifests
var manifests embed.FS

func readManifest(name string) ([]*unstructured.Unstructured, error) {
	data, err := manifests.ReadFile(path.Join("manifests", name))
	if err != nil {
		return nil, err
	}
	return decodeObjects(string(data))
}

// createWorkload changes only where its pods run, and whether Kueue admits and recovers them.
func (t *trial) createWorkload(ctx context.Context) error {
	objects, err := readManifest(t.scenario.workload.manifest)
	if err != nil {
		return err
	}
	object := objects[0]
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", queueLabel)
	if t.scenario.queued {
		err = unstructured.SetNestedField(object.Object, localQueue, "metadata", "labels", queueLabel)
	}
	for _, template := range findMaps(object.Object, "spec", "containers") {
		err = errors.Join(err, unstructured.SetNestedStringMap(template, cluster.Zone(t.name), "spec", "nodeSelector"))
		switch t.scenario.arm {
		case kueueArm:
			err = errors.Join(err, unstructured.SetNestedField(template, "true", "metadata", "annotations", kueueAnnotation))
		case kubernetesArm:
			unstructured.RemoveNestedField(template, "metadata", "annotations", kueueAnnotation)
		}
	}
	if err != nil {
		return err
	}
	return t.bed.objects.create(ctx, t.name, object)
}

// createQueues gives the trial a quota of its own, by naming whatever has no namespace after the trial.
func (t *trial) createQueues(ctx context.Context) error {
	objects, err := readManifest("kueue-queues.yaml")
	if err != nil {
		return err
	}
	for _, object := range objects {
		for _, spec := range findMaps(object.Object, "clusterQueue") {
			spec["clusterQueue"] = t.name
		}
		for _, flavor := range findMaps(object.Object, "resources") {
			flavor["name"] = t.name
		}
		if object.GetKind() != "LocalQueue" {
			object.SetName(t.name)
		}
		if err := t.bed.objects.create(ctx, t.name, object); err != nil {
			return err
		}
	}
	return nil
}

// createWaitingJob adds a Job that would take the quota if the workload lost it, and waits until Kueue holds it back.
func (t *trial) createWaitingJob(ctx context.Context) error {
	waiting := cluster.NewJob(t.name, waitingJob, cluster.WithNodeSelector(cluster.Zone(t.name)))
	waiting.Spec.Suspend = ptr.To(true)
	metav1.SetMetaDataLabel(&waiting.ObjectMeta, queueLabel, localQueue)
	if _, err := t.bed.Client.BatchV1().Jobs(t.name).Create(ctx, waiting, metav1.CreateOptions{}); err != nil {
		return err
	}
	return cluster.Await(ctx, "one workload to be admitted and one to wait", func(ctx context.Context) (bool, error) {
		queue, err := t.bed.objects.Resource(clusterQueues).Get(ctx, t.name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		admitted, _, _ := unstructured.NestedInt64(queue.Object, "status", "admittedWorkloads")
		pending, _, _ := unstructured.NestedInt64(queue.Object, "status", "pendingWorkloads")
		return admitted == 1 && pending == 1, nil
	})
}
