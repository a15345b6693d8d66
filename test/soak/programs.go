package main

import (
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/launch"
)

// settings are what the programs are told.
type settings struct {
	evictAfter, forceRemoveAfter, cooldown time.Duration
	forceRemove                            string
	maxNotReadyNodes                       int
	silentAfter                            time.Duration
	extraQuota                             int32
}

var (
	// promised are the settings against which the programs are checked. The brake
	// engages well before Kubernetes stops tainting nodes, which would hide its failure.
	promised = settings{
		evictAfter: 3 * time.Second, forceRemoveAfter: 5 * time.Second, cooldown: 3 * time.Second,
		forceRemove: "Replaceable", maxNotReadyNodes: 3, silentAfter: 4 * time.Second,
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
        args: {evictAfter: %v, forceRemoveAfter: %v, cooldown: %v, forceRemove: %s, maxNotReadyNodes: %d}
    plugins:
      deschedule: {enabled: [RemovePodsFromNotReadyNodes]}
  - name: streaming
    pluginConfig:
      - name: DefaultEvictor
        args: {podProtections: {defaultDisabled: [PodsWithLocalStorage]}}
      - name: RemovePodsFromNotReadyNodes
        args: {labelSelector: {matchLabels: {streaming: "true"}}, silentAfter: %[6]v, waitForTaint: false, evictAfter: 0s, forceRemoveAfter: 0s,
               liveEvictAfter: %[1]v, cooldown: %[3]v, forceRemove: %[4]s, maxNotReadyNodes: %[5]d}
    plugins:
      deschedule: {enabled: [RemovePodsFromNotReadyNodes]}
`

// startDescheduler puts it behind a proxy, which records its every write.
func (s *soak) startDescheduler() (err error) {
	if s.proxy, err = s.StartProxy(s.Kubeconfig); err != nil {
		return err
	}
	s.proxy.SetHook(s.witness.hook(s.Cluster))
	set := s.settings()
	s.descheduler, err = newProgram(launch.Descheduler{
		Policy:     fmt.Sprintf(policy, set.evictAfter, set.forceRemoveAfter, set.cooldown, set.forceRemove, set.maxNotReadyNodes, set.silentAfter),
		Kubeconfig: s.proxy.Kubeconfig, Interval: time.Minute, Serve: true,
	}.Start(s.Cluster))
	return err
}
