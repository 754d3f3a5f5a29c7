# What invokes the functions: the schedule, and the events on the default bus and on the members' bus.

locals {
  state_change = { source = ["aws.ec2"], detail-type = ["EC2 Instance State-change Notification"] }
  spot_warning = { source = ["aws.ec2"], detail-type = ["EC2 Spot Instance Interruption Warning"] }
  lifecycle_action = {
    source      = ["aws.autoscaling"]
    detail-type = ["EC2 Instance-launch Lifecycle Action", "EC2 Instance-terminate Lifecycle Action"]
  }
  start_states = local.preseeds ? ["pending", "running"] : ["running"]

  routes = merge(
    {
      start = { function = "gate", pattern = jsonencode(merge(local.state_change, { detail = { state = local.start_states } })) }
      end   = { function = "revoke", pattern = jsonencode(merge(local.state_change, { detail = { state = ["shutting-down", "terminated"] } })) }
    },
    local.has_hooks ? { hooks = { function = "gate", pattern = jsonencode(local.lifecycle_action) } } : {},
    var.spot_drain ? { spot = { function = "spot", pattern = jsonencode(local.spot_warning) } } : {},
  )

  event_rules = merge(
    { for key, route in local.routes : key => merge(route, { bus = "default" }) },
    { for key, route in local.routes : "member-${key}" => merge(route, { bus = aws_cloudwatch_event_bus.members[0].name }) if local.has_members },
  )
  rules = merge(local.event_rules, { sweep = { function = "sweep", pattern = null, bus = "default" } })

  rule_arns = {
    for key, rule in aws_cloudwatch_event_rule.this :
    key => "arn:${local.partition}:events:${local.here}:rule/${rule.event_bus_name == "default" ? "" : "${rule.event_bus_name}/"}${rule.name}"
  }
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = local.rules

  name                = "${var.name}-${each.key}"
  event_bus_name      = each.value.bus
  event_pattern       = each.value.pattern
  schedule_expression = each.key == "sweep" ? var.sweep_schedule : null
  tags                = var.tags
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = local.rules

  rule           = aws_cloudwatch_event_rule.this[each.key].name
  event_bus_name = each.value.bus
  target_id      = "saltgate"
  arn            = local.function_arns[each.value.function]

  retry_policy {
    maximum_event_age_in_seconds = local.functions[each.value.function].event_age
    # EventBridge's own default. The provider would send 0.
    maximum_retry_attempts = 185
  }

  dynamic "dead_letter_config" {
    for_each = each.key == "sweep" ? [] : [true]

    content {
      arn = local.queue_arn
    }
  }

  depends_on = [aws_lambda_permission.this]
}

resource "aws_lambda_permission" "this" {
  for_each = local.rules

  statement_id  = each.key
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.this[each.value.function].function_name
  principal     = "events.amazonaws.com"
  source_arn    = local.rule_arns[each.key]
}

resource "aws_sqs_queue_policy" "failures" {
  queue_url = aws_sqs_queue.failures.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = local.queue_arn
      Condition = { ArnEquals = { "aws:SourceArn" = [for key in keys(local.event_rules) : local.rule_arns[key]] } }
    }]
  })
}

resource "aws_cloudwatch_event_bus" "members" {
  count = local.has_members ? 1 : 0

  name = "${var.name}-members"
  tags = var.tags
}

resource "aws_cloudwatch_event_bus_policy" "members" {
  count = local.has_accounts ? 1 : 0

  event_bus_name = aws_cloudwatch_event_bus.members[0].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "members"
      Effect    = "Allow"
      Principal = "*"
      Action    = "events:PutEvents"
      Resource  = "arn:${local.partition}:events:${local.here}:event-bus/${aws_cloudwatch_event_bus.members[0].name}"
      Condition = merge(
        { "ForAllValues:StringEquals" = { "events:source" = local.has_hooks ? ["aws.ec2", "aws.autoscaling"] : ["aws.ec2"] } },
        local.watches_organization ? { StringEquals = { "aws:PrincipalOrgID" = var.organization_id } } : {},
        local.watches_organization ? {} : { StringEquals = { "aws:PrincipalAccount" = var.accounts } },
        length(var.excluded_accounts) > 0 ? { StringNotEquals = { "aws:PrincipalAccount" = var.excluded_accounts } } : {},
      )
    }]
  })
}
