package check

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// enforceQuotaLabel puts a namespace under the chart's admission policies.
const enforceQuotaLabel = "lifeboat.dev/enforce-quota"

// dependency is a way in which a cluster can still rely on Lifeboat.
type dependency struct {
	name string
	find func(context.Context, *connection.Connection) ([]string, error)
	// result and consequence apply if anything is found.
	result      outcome
	consequence string
}

var dependencies = []dependency{
	{"namespaces", enforcingNamespaces, failed,
		"new pods there are sent to " + verdict.SchedulerName + "; take the label " + enforceQuotaLabel + " off"},
	{"pods", podsWaitingForScheduler, failed,
		"these wait for " + verdict.SchedulerName + ", and would stay Pending for good"},
	{"workloads", workloadsNamingScheduler, failed,
		"their next pods would stay Pending for good; take " + verdict.SchedulerName + " out of their templates"},
	{quotasCheck, schedulingQuotas, warned,
		"these SchedulingQuotas would be kept, but not enforced"},
	{"nodes", taintedNodes, warned,
		"nothing would take Lifeboat's taints off; run kubectl lifeboat unfence on them"},
}

// checkUninstall reports what uninstalling would strand. A lookup that fails counts as if it had found something.
func (o *options) checkUninstall(ctx context.Context, result *checks) error {
	c, err := o.factory.Connect()
	if err != nil {
		return err
	}
	for _, d := range dependencies {
		switch names, err := d.find(ctx, c); {
		case err != nil:
			result.add(d.name, d.result, "could not be checked: %v", err)
		case len(names) > 0:
			result.add(d.name, d.result, "%s: %s", firstFew(names), d.consequence)
		default:
			result.add(d.name, passed, "none depends on Lifeboat")
		}
	}
	return nil
}

func enforcingNamespaces(ctx context.Context, c *connection.Connection) (names []string, err error) {
	list, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().Namespaces().List, metav1.ListOptions{LabelSelector: enforceQuotaLabel + "=true"})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, nil
}

func podsWaitingForScheduler(ctx context.Context, c *connection.Connection) (names []string, err error) {
	pods, err := c.ListPods(ctx, metav1.NamespaceAll, metav1.ListOptions{FieldSelector: "spec.nodeName=,spec.schedulerName=" + verdict.SchedulerName})
	for _, pod := range pods {
		if !verdict.IsFinished(pod) && pod.DeletionTimestamp == nil {
			names = append(names, klog.KObj(pod).String())
		}
	}
	return names, err
}

// workloadsNamingScheduler knows the built-in kinds. It leaves out the empty ReplicaSets that a Deployment keeps for a rollback.
func workloadsNamingScheduler(ctx context.Context, c *connection.Connection) (names []string, err error) {
	note := func(kind string, object metav1.Object, template *corev1.PodTemplateSpec) {
		if template.Spec.SchedulerName == verdict.SchedulerName && object.GetDeletionTimestamp() == nil {
			names = append(names, fmt.Sprintf("%s %s", kind, klog.KObj(object)))
		}
	}
	apps, batch, all := c.Client.AppsV1(), c.Client.BatchV1(), metav1.ListOptions{}
	deployments, deploymentsErr := apicall.List(ctx, c.Caller, apps.Deployments(metav1.NamespaceAll).List, all)
	replicaSets, replicaSetsErr := apicall.List(ctx, c.Caller, apps.ReplicaSets(metav1.NamespaceAll).List, all)
	statefulSets, statefulSetsErr := apicall.List(ctx, c.Caller, apps.StatefulSets(metav1.NamespaceAll).List, all)
	daemonSets, daemonSetsErr := apicall.List(ctx, c.Caller, apps.DaemonSets(metav1.NamespaceAll).List, all)
	cronJobs, cronJobsErr := apicall.List(ctx, c.Caller, batch.CronJobs(metav1.NamespaceAll).List, all)
	jobs, jobsErr := apicall.List(ctx, c.Caller, batch.Jobs(metav1.NamespaceAll).List, all)
	if err := output.JoinErrors(deploymentsErr, replicaSetsErr, statefulSetsErr, daemonSetsErr, cronJobsErr, jobsErr); err != nil {
		return nil, err
	}
	for _, o := range deployments.Items {
		note("Deployment", &o, &o.Spec.Template)
	}
	for _, o := range replicaSets.Items {
		owner := metav1.GetControllerOfNoCopy(&o)
		ownerIsListed := owner != nil && slices.Contains(names, fmt.Sprintf("%s %s/%s", owner.Kind, o.Namespace, owner.Name))
		if ptr.Deref(o.Spec.Replicas, 1) > 0 && !ownerIsListed {
			note("ReplicaSet", &o, &o.Spec.Template)
		}
	}
	for _, o := range statefulSets.Items {
		note("StatefulSet", &o, &o.Spec.Template)
	}
	for _, o := range daemonSets.Items {
		note("DaemonSet", &o, &o.Spec.Template)
	}
	for _, o := range cronJobs.Items {
		note("CronJob", &o, &o.Spec.JobTemplate.Spec.Template)
	}
	for _, o := range jobs.Items {
		if !slices.ContainsFunc(o.Status.Conditions, endsJob) {
			note("Job", &o, &o.Spec.Template)
		}
	}
	return names, nil
}

func endsJob(c batchv1.JobCondition) bool {
	return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
}

func schedulingQuotas(ctx context.Context, c *connection.Connection) (names []string, err error) {
	list, err := c.ListQuotas(ctx, metav1.NamespaceAll)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		names = append(names, klog.KObj(&list.Items[i]).String())
	}
	return names, nil
}

func taintedNodes(ctx context.Context, c *connection.Connection) (names []string, err error) {
	list, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().Nodes().List, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if verdict.HasOurTaints(&list.Items[i]) {
			names = append(names, list.Items[i].Name)
		}
	}
	return names, nil
}
