# The alarms, the saved queries and the dashboard.

locals {
  usual_alarm = {
    when         = true
    namespace    = "Saltgate"
    dimensions   = { Stack = var.name }
    statistic    = "Sum"
    periods      = 1
    datapoints   = null
    comparison   = "GreaterThanThreshold"
    threshold    = 0
    missing_data = "notBreaching"
  }

  alarms = {
    ErrorsAlarm = {
      namespace  = "AWS/Lambda"
      metric     = "Errors"
      dimensions = { FunctionName = aws_lambda_function.this["gate"].function_name }
      description = join(" ", [
        "saltgate failed to handle an instance's start, so its minion may still be waiting to join.",
        "To find the cause, run `saltgate --stack ${var.name} doctor`.",
        "The log group ${aws_cloudwatch_log_group.this.name} has the error.",
      ])
    }
    RevokeErrorsAlarm = {
      namespace  = "AWS/Lambda"
      metric     = "Errors"
      dimensions = { FunctionName = aws_lambda_function.this["revoke"].function_name }
      description = join(" ", [
        "saltgate failed to handle an instance's end, so its key may still be accepted.",
        "To find the cause, run `saltgate --stack ${var.name} doctor`.",
        "The log group ${aws_cloudwatch_log_group.this.name} has the error.",
        "Once it is mended, `saltgate --stack ${var.name} sweep` revokes the key.",
      ])
    }
    SweepErrorsAlarm = {
      namespace  = "AWS/Lambda"
      metric     = "Errors"
      dimensions = { FunctionName = aws_lambda_function.this["sweep"].function_name }
      description = join(" ", [
        "A sweep, the scheduled check of every key, failed.",
        "Or a payload sent straight to the sweep's function did.",
        "To find the cause, run `saltgate --stack ${var.name} doctor`.",
        "The log group ${aws_cloudwatch_log_group.this.name} has the error.",
      ])
    }
    SpotErrorsAlarm = {
      when       = var.spot_drain
      namespace  = "AWS/Lambda"
      metric     = "Errors"
      dimensions = { FunctionName = var.spot_drain ? aws_lambda_function.this["spot"].function_name : "" }
      description = join(" ", [
        "saltgate failed to handle a Spot interruption warning, so its instance may have ended without a drain.",
        "To find the cause, run `saltgate --stack ${var.name} doctor`.",
        "The log group ${aws_cloudwatch_log_group.this.name} has the error.",
      ])
    }
    NoSweepAlarm = {
      metric       = "Sweeps"
      periods      = 12
      comparison   = "LessThanThreshold"
      threshold    = 1
      missing_data = "breaching"
      description = join(" ", [
        "No sweep, the scheduled check of every key, has succeeded for an hour, so a dead instance's key may still be accepted.",
        "To find the cause, run `saltgate --stack ${var.name} doctor`.",
        "If that passes, check that the stack's schedule is enabled in EventBridge.",
      ])
    }
    FailureQueueAlarm = {
      namespace  = "AWS/SQS"
      metric     = "ApproximateNumberOfMessagesVisible"
      dimensions = { QueueName = aws_sqs_queue.failures.name }
      statistic  = "Maximum"
      description = join(" ", [
        "An EC2 event could not be handled, so a key may not have been accepted or revoked, or a Spot instance not drained.",
        "To find the cause, run `saltgate --stack ${var.name} doctor`.",
        "To catch up, run `saltgate --stack ${var.name} sweep`.",
        "The alarm stays on until you delete the event from the SQS queue ${aws_sqs_queue.failures.name}.",
      ])
    }
    ScopeErrorsAlarm = {
      metric = "ScopeErrors"
      description = join(" ", [
        "A watched account or region did not answer, so its instances' keys are neither accepted nor revoked.",
        "To see which one and why, run `saltgate --stack ${var.name} doctor`.",
      ])
    }
    ConflictAlarm = {
      metric     = "Held"
      dimensions = { Stack = var.name, Reason = "conflict" }
      description = join(" ", [
        "Two keys claim one instance.",
        "One of them may be an impostor's.",
        "To see them, run `saltgate --stack ${var.name} list --reason conflict`.",
        "Then `saltgate --stack ${var.name} explain ID` shows the evidence for one.",
      ])
    }
    WrongProofAlarm = {
      metric     = "Held"
      dimensions = { Stack = var.name, Reason = "wrong_proof" }
      description = join(" ", [
        "A key differs from the fingerprint that its instance published.",
        "It may be an impostor's, and may already be accepted.",
        "To see it, run `saltgate --stack ${var.name} list --reason wrong_proof`.",
        "Then `saltgate --stack ${var.name} explain ID` shows the evidence.",
      ])
    }
    PruneLimitAlarm = {
      metric     = "Held"
      dimensions = { Stack = var.name, Reason = "prune_limit" }
      description = join(" ", [
        "A sweep found accepted keys that belong to no instance, and a safety limit stopped it from deleting them.",
        "To see the keys and the limit, run `saltgate --stack ${var.name} list --reason prune_limit`.",
        "Delete those whose servers are gone with `saltgate --stack ${var.name} prune ID`.",
      ])
    }
    RoleLimitAlarm = {
      when       = var.salt_extension
      metric     = "Held"
      dimensions = { Stack = var.name, Reason = "role_limit" }
      description = join(" ", [
        "A sweep would have taken roles from more of one group's minions than MaxRoleLoss allows, so it took none of theirs.",
        "They keep those roles and their secrets.",
        "To see the minions and the roles, run `saltgate --stack ${var.name} list --reason role_limit`.",
        "If they should lose them, run `saltgate --stack ${var.name} sweep --allow-role-loss`.",
        "If not, correct the groups.",
      ])
    }
    # Two sweeps in a row, or on any other schedule two within an hour.
    CloneAlarm = {
      when       = var.salt_extension
      metric     = "Clones"
      statistic  = "Maximum"
      periods    = var.sweep_schedule == "rate(5 minutes)" ? 2 : 12
      datapoints = 2
      description = join(" ", [
        "Two sweeps found an instance that is connected to a master without a key of its own.",
        "It uses another minion's key, as a copy of an image does, and can read that minion's secrets.",
        "To see it, run `saltgate --stack ${var.name} fleet --state clone`.",
      ])
    }
    FailedStatesAlarm = {
      when   = local.has_hooks
      metric = "HooksFailed"
      description = join(" ", [
        "A new instance's launch states failed, so it is not in service.",
        "It waits until its lifecycle hook times out.",
        "To see the instance and the states, run `saltgate --stack ${var.name} status`.",
        "Once they are mended, `saltgate --stack ${var.name} retry ID` runs them again.",
      ])
    }
  }

  queries = { for name in ["minion-history", "held-keys"] : name => file("${path.module}/queries/${name}.txt") }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = { for key, alarm in local.alarms : key => merge(local.usual_alarm, alarm) if merge(local.usual_alarm, alarm).when }

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = each.value.statistic
  period              = 300
  evaluation_periods  = each.value.periods
  datapoints_to_alarm = each.value.datapoints
  comparison_operator = each.value.comparison
  threshold           = each.value.threshold
  treat_missing_data  = each.value.missing_data
  alarm_actions       = local.alarm_actions
  tags                = var.tags
}

resource "aws_cloudwatch_metric_alarm" "stuck_key" {
  alarm_name = "${var.name}-StuckKeyAlarm"
  alarm_description = join(" ", [
    "For a quarter of an hour a minion has been unable to join.",
    "Its key is left pending, or its instance has waited on a launch hook for longer than KeyWait without a key.",
    "To see which one, why, and the command that settles it, run `saltgate --stack ${var.name} status`.",
  ])
  evaluation_periods  = 3
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "ignore"
  alarm_actions       = local.alarm_actions
  tags                = var.tags

  metric_query {
    id          = "counted"
    return_data = false

    metric {
      namespace   = "Saltgate"
      metric_name = "StuckKeys"
      dimensions  = { Stack = var.name }
      stat        = "Minimum"
      period      = 300
    }
  }

  # Only sweeps report the metric, so a slower schedule leaves periods empty.
  metric_query {
    id          = "stuck"
    label       = "Stuck keys"
    expression  = "FILL(counted, REPEAT)"
    return_data = true
  }
}

resource "aws_cloudwatch_query_definition" "this" {
  for_each = local.queries

  name            = "${var.name}/${each.key}"
  log_group_names = [aws_cloudwatch_log_group.this.name]
  query_string    = each.value
}

resource "aws_cloudwatch_dashboard" "this" {
  # A dashboard's name is taken in every region at once.
  dashboard_name = "${var.name}-${local.region}"
  dashboard_body = templatefile("${path.module}/dashboard.json.tftpl", {
    name      = var.name
    region    = local.region
    log_group = aws_cloudwatch_log_group.this.name
    queue     = aws_sqs_queue.failures.name
    functions = { for key, one in aws_lambda_function.this : key => one.function_name }
    # On one line, and without the comments.
    queries = { for key, text in local.queries : key => join(" ", regexall("(?m)^[^#\\r\\n][^\\r\\n]*", text)) }
    alarms = [
      for alarm in concat(values(aws_cloudwatch_metric_alarm.this), [aws_cloudwatch_metric_alarm.stuck_key]) :
      "arn:${local.partition}:cloudwatch:${local.here}:alarm:${alarm.alarm_name}"
    ]
  })
}
