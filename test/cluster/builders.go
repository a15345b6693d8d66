package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AppLabel is the label by which a built workload selects its pods. Its value is
// the workload's name.
const AppLabel = "app"

// Resources parses a list of quantities, and panics on a malformed one.
func Resources(quantities map[corev1.ResourceName]string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range quantities {
		list[name] = resource.MustParse(quantity)
	}
	return list
}

// NewPod returns a pod with one container, which requests one CPU.
func NewPod(namespace, name string, options ...PodOption) *corev1.Pod {
	template := newTemplate(name, options)
	template.Namespace, template.Name = namespace, name
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// NewDeployment returns a Deployment of pods like [NewPod]'s.
func NewDeployment(namespace, name string, replicas int32, options ...PodOption) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectApp(name), Template: newTemplate(name, options)},
	}
}

// NewStatefulSet returns a StatefulSet that starts all its pods at once.
func NewStatefulSet(namespace, name string, replicas int32, options ...PodOption) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.StatefulSetSpec{
			Replicas:            &replicas,
			Selector:            selectApp(name),
			Template:            newTemplate(name, options),
			PodManagementPolicy: appsv1.ParallelPodManagement,
		},
	}
}

// NewDaemonSet returns a DaemonSet of pods like [NewPod]'s.
func NewDaemonSet(namespace, name string, options ...PodOption) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: selectApp(name), Template: newTemplate(name, options)},
	}
}

// NewJob returns a Job of one pod, which never finishes by itself.
func NewJob(namespace, name string, options ...PodOption) *batchv1.Job {
	template := newTemplate(name, options)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       batchv1.JobSpec{Template: template},
	}
}

// NewResourceQuota returns a native quota, for [Cluster.CreateResourceQuota].
func NewResourceQuota(namespace, name string, hard map[corev1.ResourceName]string) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.ResourceQuotaSpec{Hard: Resources(hard)},
	}
}

func selectApp(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: name}}
}

func newTemplate(app string, options []PodOption) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{AppLabel: app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name:      "main",
			Image:     "example.invalid/simulated",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
		}}},
	}
	for _, option := range options {
		option(&template)
	}
	return template
}
