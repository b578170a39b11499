# Health checks for Weir's four kinds:
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file examples/argocd/health.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm}
data:
  resource.customizations.health.weir.dev_StreamApp: &check |
    local status, conditions = obj.status or {}, {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the operator"}
    end

    -- These can pass by themselves, and so do not stall the resource, but something is broken.
    local broken = {
      AuthenticationFailed = true, DiskFull = true, FunctionFailed = true, NotAuthorized = true,
      PodFailing = true, StoreFailed = true, WriteFailed = true,
    }
    local health = "Progressing"
    if ready.status == "True" then
      health = "Healthy"
    elseif ready.reason == "Suspended" or ready.reason == "ScaledToZero" then
      health = "Suspended"
    elseif conditions.Stalled ~= nil or broken[ready.reason] then
      health = "Degraded"
    end
    if (ready.message or "") == "" then
      return {status = health, message = ready.reason}
    end
    return {status = health, message = ready.reason .. ": " .. ready.message}
  resource.customizations.health.weir.dev_StreamQuery: *check
  resource.customizations.health.weir.dev_ManagedTopic: *check
  resource.customizations.health.weir.dev_KafkaConnection: *check
