package main

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// settings are what the programs are told.
type settings struct {
	evictAfter, forceRemoveAfter, cooldown   time.Duration
	forceRemove                              string
	maxNotReadyNodes                         int
	silentAfter, unansweredAfter, resetAfter time.Duration
	extraQuota                               int32
}

var (
	// promised are the settings against which the programs are checked. The brake
	// engages well before Kubernetes stops tainting nodes, which would hide its failure.
	promised = settings{
		evictAfter: 3 * time.Second, forceRemoveAfter: 5 * time.Second, cooldown: 3 * time.Second,
		forceRemove: "Replaceable", maxNotReadyNodes: 3, silentAfter: 4 * time.Second, unansweredAfter: 4 * time.Second, resetAfter: 10 * time.Second,
	}
	loosened = settings{forceRemove: "All", maxNotReadyNodes: nodeCount, silentAfter: promised.silentAfter / 2, extraQuota: 1}
)

func (o options) settings() settings {
	if o.loosen {
		return loosened
	}
	return promised
}

const policy = `
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: soak
    pluginConfig:
      - name: DefaultEvictor
        args: {podProtections: {defaultDisabled: [PodsWithLocalStorage]}}
      - name: RemovePodsFromNotReadyNodes
        args: {evictAfter: %v, forceRemoveAfter: %v, cooldown: %v, forceRemove: %s, maxNotReadyNodes: %d, resetAfter: %[7]v}
    plugins:
      deschedule: {enabled: [RemovePodsFromNotReadyNodes]}
  - name: streaming
    pluginConfig:
      - name: DefaultEvictor
        args: {podProtections: {defaultDisabled: [PodsWithLocalStorage]}}
      - name: RemovePodsFromNotReadyNodes
        args: {labelSelector: {matchLabels: {streaming: "true"}}, silentAfter: %[6]v, waitForTaint: false, evictAfter: 0s, forceRemoveAfter: 0s,
               liveEvictAfter: %[1]v, cooldown: %[3]v, forceRemove: %[4]s, maxNotReadyNodes: %[5]d, resetAfter: %[7]v,
               unansweredAfter: %[8]v, silentTaintKey: ` + silentTaint + `}
    plugins:
      deschedule: {enabled: [RemovePodsFromNotReadyNodes]}
`

// authorizeDescheduler returns the kubeconfig of the descheduler's service account.
func (s *soak) authorizeDescheduler(ctx context.Context) (string, error) {
	kubeconfig, err := s.ServiceAccountKubeconfig(ctx, metav1.NamespaceSystem, deschedulerAccount)
	if err != nil {
		return "", err
	}
	_, err = s.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: deschedulerAccount},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: deschedulerUser}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: deschedulerUser, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"},
	}}
	return kubeconfig, cluster.Eventually(ctx, "the descheduler's role to take effect", func(ctx context.Context) (bool, error) {
		answer, err := s.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	})
}

func (s *soak) startDescheduler() (*program, error) {
	set := s.settings()
	return s.newProgram(launch.Descheduler{
		Policy: fmt.Sprintf(policy, set.evictAfter, set.forceRemoveAfter, set.cooldown, set.forceRemove, set.maxNotReadyNodes,
			set.silentAfter, set.resetAfter, set.unansweredAfter),
		Kubeconfig: s.deschedulerKubeconfig, Interval: time.Minute, Serve: true, LeaderLease: deschedulerAccount,
	}.Start(s.Cluster))
}

// startLoad starts the busy loops, which end with the cluster.
func (s *soak) startLoad() error {
	for range s.load {
		if _, err := s.Exec(cluster.Command{Path: "sh", Args: []string{"-c", "while :; do :; done"}}); err != nil {
			return err
		}
	}
	return nil
}
