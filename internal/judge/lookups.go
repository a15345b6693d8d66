package judge

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// lookups finds the objects that a verdict depends on, in the caches or live.
// Each method returns nil if there is no such object.
type lookups interface {
	namespace(name string) (*corev1.Namespace, error)
	job(key) (*batchv1.Job, error)
	cronJob(key) (*batchv1.CronJob, error)
	claim(key) (*corev1.PersistentVolumeClaim, error)
	resourceClaim(key) (*resourcev1.ResourceClaim, error)
	// resourceSlices returns those with no nodeName.
	resourceSlices() ([]*resourcev1.ResourceSlice, error)
}

// addLookups looks up what tells whether a pod is exclusive, and reports whether there was any such thing.
func (p *Profile) addLookups(facts *verdict.Facts, l lookups) (added bool, err error) {
	namespace := facts.Pod.Namespace
	job, claims := p.Rules.Lookups(facts.Pod)
	resourceClaims := verdict.ResourceClaimsOf(facts.Pod)

	var jobErr, claimsErr, resourceClaimsErr, slicesErr error
	if job != "" {
		facts.Job, facts.CronJob, jobErr = jobAndCronJob(key{Namespace: namespace, Name: job}, l)
	}
	facts.Claims, claimsErr = lookUpAll(namespace, claims, l.claim)
	if len(resourceClaims) > 0 {
		facts.ResourceClaims, resourceClaimsErr = lookUpAll(namespace, resourceClaims, l.resourceClaim)
		facts.ResourceSlices, slicesErr = l.resourceSlices()
	}
	return job != "" || len(claims)+len(resourceClaims) > 0, cmp.Or(jobErr, claimsErr, resourceClaimsErr, slicesErr)
}

func jobAndCronJob(k key, l lookups) (job *batchv1.Job, cronJob *batchv1.CronJob, err error) {
	if job, err = l.job(k); job != nil && verdict.CronJobOf(job) != "" {
		cronJob, err = l.cronJob(key{Namespace: k.Namespace, Name: verdict.CronJobOf(job)})
	}
	return job, cronJob, err
}

// lookUpAll goes on after a failure, so that the caches begin all their reads at once.
func lookUpAll[T any](namespace string, names []string, lookUp func(key) (*T, error)) (found []*T, err error) {
	for _, name := range names {
		object, lookupErr := lookUp(key{Namespace: namespace, Name: name})
		if err = cmp.Or(err, lookupErr); object != nil {
			found = append(found, object)
		}
	}
	return found, err
}
