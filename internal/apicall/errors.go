package apicall

import (
	"errors"
	"net/http"
	"regexp"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Refusers are known by their words. Their status codes overlap with those of
// real failures, and the descheduler's evictor keeps nothing but the text.
var (
	budgetRefusal    = regexp.MustCompile(`violate the pod's disruption budget|more than one PodDisruptionBudget|poddisruptionbudget\.policy "[^"]*" is forbidden`)
	admissionRefusal = regexp.MustCompile(`admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy '[^']*' .*denied request`)
	refuser          = regexp.MustCompile(`admission webhook "[^"]*"|ValidatingAdmissionPolicy '[^']*'`)
	webhookFailure   = regexp.MustCompile(`failed calling webhook "([^"]*)"`)
)

// Refused reports whether a PodDisruptionBudget or an admission rule said no.
// That is an answer, not a failure.
func Refused(err error) bool {
	return RefusedByBudget(err) || err != nil && admissionRefusal.MatchString(err.Error())
}

// RefusedByBudget reports whether a PodDisruptionBudget refused an eviction.
func RefusedByBudget(err error) bool {
	return err != nil && budgetRefusal.MatchString(err.Error())
}

// Refuser names the admission rule that has refused a request, or nothing.
func Refuser(err error) string { return refuser.FindString(err.Error()) }

// FailedWebhook names the admission webhook that the API server could not call, or nothing.
func FailedWebhook(err error) string {
	if match := webhookFailure.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

// BudgetRefusal returns the most telling words of a refusal by a PodDisruptionBudget.
func BudgetRefusal(err error) string {
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return cause.Message
	}
	return err.Error()
}

// Transient reports whether err may pass by itself: a time-out, a broken
// connection, overload or a server error.
func Transient(err error) bool {
	code := statusCode(err)
	return !Refused(err) && (Unanswered(err) || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError)
}

// Unanswered reports whether a call failed without any word from the API server.
func Unanswered(err error) bool { return err != nil && statusCode(err) == 0 }

// Uncertain reports whether a write that failed may have taken effect all the same.
func Uncertain(err error) bool {
	return Transient(err) && statusCode(err) != http.StatusTooManyRequests
}

func statusCode(err error) int32 {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return 0
	}
	return status.Status().Code
}

// Persistent reports whether err will last until someone mends its cause.
func Persistent(err error) bool {
	return err != nil && !Transient(err) && !Refused(err) && !apierrors.IsConflict(err) && !apierrors.IsResourceExpired(err)
}

// RetryDelay is the least time after a failed call before the same call is made again.
func RetryDelay(err error) time.Duration {
	if Persistent(err) {
		return 5 * time.Second
	}
	return max(time.Second, retryAfter(err))
}

// retryAfter returns how long the API server has asked a client to wait, or zero.
func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

// Gone reports whether a write failed because its object is gone, or another object has its name.
func Gone(err error) bool {
	return !Refused(err) && (apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) || replaced(err))
}

// replaced reports whether a patch that was bound to a UID met another object of that name.
func replaced(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return false
	}
	for _, cause := range status.Status().Details.Causes {
		if cause.Type == metav1.CauseTypeFieldValueInvalid && cause.Field == "metadata.uid" {
			return true
		}
	}
	return false
}
