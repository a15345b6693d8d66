package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	corevalidation "k8s.io/kubernetes/pkg/apis/core/validation"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/internal/strict"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// rawResourceQuota is a ResourceQuota whose limits are not parsed yet, so that an error can name its key.
type rawResourceQuota struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		Hard          map[corev1.ResourceName]json.RawMessage `json:"hard"`
		Scopes        []corev1.ResourceQuotaScope             `json:"scopes"`
		ScopeSelector *corev1.ScopeSelector                   `json:"scopeSelector"`
	} `json:"spec"`
	// Status is ignored: in a file it is out of date.
	Status json.RawMessage `json:"status"`
}

// decodeResourceQuota refuses a spec that the API server would refuse.
func decodeResourceQuota(data []byte) (*corev1.ResourceQuota, error) {
	var written rawResourceQuota
	if err := strict.Decode(data, &written, nil); err != nil {
		return nil, err
	}
	hard, err := parseLimits(written.Spec.Hard, field.NewPath("spec", "hard"))
	if err != nil {
		return nil, err
	}
	q := &corev1.ResourceQuota{
		ObjectMeta: written.Metadata,
		Spec:       corev1.ResourceQuotaSpec{Hard: hard, Scopes: written.Spec.Scopes, ScopeSelector: written.Spec.ScopeSelector},
	}
	if err := checkSpecSize(hard, usage.Scopes(q.Spec.Scopes, q.Spec.ScopeSelector)); err != nil {
		return nil, err
	}
	if _, err := limitsBeforeHeadroom(q); err != nil {
		return nil, err
	}
	var internal core.ResourceQuotaSpec
	if err := coreconversion.Convert_v1_ResourceQuotaSpec_To_core_ResourceQuotaSpec(&q.Spec, &internal, nil); err != nil {
		return nil, err
	}
	if errs := corevalidation.ValidateResourceQuotaSpec(&internal, field.NewPath("spec")); len(errs) > 0 {
		slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
		return nil, strict.FirstErrors(errs.ToAggregate())
	}
	return q, nil
}

func parseLimits(written map[corev1.ResourceName]json.RawMessage, path *field.Path) (corev1.ResourceList, error) {
	limits := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		var limit *resource.Quantity // It stays nil for an omitted value, which would otherwise mean zero.
		path := path.Key(string(name))
		if err := strict.Decode(written[name], &limit, path); err != nil {
			return nil, err
		}
		if limit == nil {
			return nil, field.Invalid(path, field.OmitValueType{}, "must be a quantity such as 8, 500m or 32Gi, not null")
		}
		limits[name] = *limit
	}
	return limits, nil
}

// decodeSchedulingQuota refuses an unknown field, which would be lost when the quota is printed again.
func decodeSchedulingQuota(data []byte) (*v1alpha1.SchedulingQuota, error) {
	q := &v1alpha1.SchedulingQuota{}
	if err := strict.Decode(data, q, nil); err != nil {
		return nil, err
	}
	return q, checkSpecSize(q.Spec.Hard, ledger.Scopes(q))
}

func checkSpecSize(hard corev1.ResourceList, scopes []corev1.ScopedResourceSelectorRequirement) error {
	size := len(hard) + len(scopes)
	for _, scope := range scopes {
		size += len(scope.Values)
	}
	if size > maxKeysAndScopes {
		return fmt.Errorf("spec: has more than %d keys and scopes, with the scopes' values, which is the limit", maxKeysAndScopes)
	}
	return nil
}
