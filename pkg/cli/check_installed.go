package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/policy"
)

// installation is one half of Lifeboat, as it is installed.
type installation struct {
	component string // descheduler or scheduler
	kind      string
	meta      metav1.ObjectMeta
	pod       corev1.PodSpec
	health    outcome
	state     string
	// policy is the descheduler's, if it is known and valid.
	policy *policy.Policy
}

func findInstalled(ctx context.Context, c *cluster, now time.Time) ([]installation, error) {
	options := metav1.ListOptions{LabelSelector: installedLabel + "," + componentLabel + " in (descheduler,scheduler)"}
	cronJobs, err := apicall.List(ctx, c.Caller, c.Client.BatchV1().CronJobs(metav1.NamespaceAll).List, options)
	if err != nil {
		return nil, err
	}
	deployments, err := apicall.List(ctx, c.Caller, c.Client.AppsV1().Deployments(metav1.NamespaceAll).List, options)
	if err != nil {
		return nil, err
	}
	var found []installation
	for i := range cronJobs.Items {
		job := &cronJobs.Items[i]
		health, state := cronJobHealth(job, now)
		found = append(found, newInstallation("CronJob", job.ObjectMeta, job.Spec.JobTemplate.Spec.Template.Spec, health, state))
	}
	for i := range deployments.Items {
		deployment := &deployments.Items[i]
		health, state := deploymentHealth(deployment)
		found = append(found, newInstallation("Deployment", deployment.ObjectMeta, deployment.Spec.Template.Spec, health, state))
	}
	slices.SortStableFunc(found, func(a, b installation) int { return cmp.Compare(a.component, b.component) })
	return found, nil
}

func newInstallation(kind string, meta metav1.ObjectMeta, pod corev1.PodSpec, health outcome, state string) installation {
	half := installation{component: meta.Labels[componentLabel], kind: kind, meta: meta, pod: pod, health: health, state: state}
	if half.flag("dry-run") == "true" && health != failed {
		half.health, half.state = warned, state+", but with --dry-run it changes nothing"
	}
	return half
}

// flag returns the value of --name=value among the pod's arguments, "true" for a bare --name, or "".
func (i installation) flag(name string) (value string) {
	for _, container := range i.pod.Containers {
		for _, arg := range container.Args {
			if key, given, hasValue := strings.Cut(arg, "="); key == "--"+name {
				if value = "true"; hasValue {
					value = given
				}
			}
		}
	}
	return value
}

func cronJobHealth(job *batchv1.CronJob, now time.Time) (outcome, string) {
	const patience = 5 * time.Minute
	started, succeeded := job.Status.LastScheduleTime, job.Status.LastSuccessfulTime
	switch {
	case ptr.Deref(job.Spec.Suspend, false):
		return failed, "is suspended"
	case succeeded == nil && (started == nil || now.Sub(job.CreationTimestamp.Time) < patience):
		return warned, "has not finished a run yet"
	case succeeded == nil:
		return failed, "has never had a successful run; see its pods' logs and Events"
	case succeeded.Before(started) && now.Sub(succeeded.Time) > patience && len(job.Status.Active) == 1 && now.Sub(started.Time) < 15*time.Second:
		// On a slow schedule, the last success is old whenever a run has just begun.
		return warned, fmt.Sprintf("is running, and last succeeded %s ago", age(succeeded.Time, now))
	case succeeded.Before(started) && now.Sub(succeeded.Time) > patience:
		return failed, fmt.Sprintf("has had no successful run for %s; see its pods' logs and Events", age(succeeded.Time, now))
	}
	return passed, fmt.Sprintf("last succeeded %s ago", age(succeeded.Time, now))
}

func deploymentHealth(deployment *appsv1.Deployment) (outcome, string) {
	available, wanted := deployment.Status.AvailableReplicas, ptr.Deref(deployment.Spec.Replicas, 1)
	state := fmt.Sprintf("has %d of %d replicas available", available, wanted)
	switch {
	case available == 0:
		return failed, state
	case available < wanted:
		return warned, state
	}
	return passed, state
}
