AWSTemplateFormatVersion: "2010-09-09"
Description: Lets saltgate see this account's instances, and forwards their state changes to it. One stack in each watched account and region.

Parameters:
  MainAccount:
    Type: String
    AllowedPattern: '[0-9]{12}'
    ConstraintDescription: must be an account id of 12 digits
    Description: The account of the saltgate stack.
  MainRegion:
    Type: String
    AllowedPattern: '[a-z]+(-[a-z]+)+-[0-9]+'
    ConstraintDescription: must be a region, such as us-east-1
    Description: The region of the saltgate stack.
  MainEventBus:
    Type: String
    AllowedPattern: '(?!default$)[\w.-]{1,256}'
    ConstraintDescription: must be the saltgate stack's EventBus output, such as saltgate-members, and not an ARN or default. That stack has a bus once its Accounts or Regions is set
    Description: The saltgate stack's EventBus output.
  TrustedRoleArn:
    Type: String
    AllowedPattern: 'arn:[a-z-]+:iam::[0-9]{12}:role/[\w+=,.@/-]+'
    ConstraintDescription: must be the ARN of a role
    Description: The saltgate stack's HopRoleArn if it has one, or else its RoleArn output. The role must exist.
  RoleRegion:
    Type: String
    AllowedPattern: '[a-z]+(-[a-z]+)+-[0-9]+'
    ConstraintDescription: must be a region, such as us-east-1
    Description: One of the regions that this template is deployed to. The stack there makes the role, which serves them all.
  MemberRoleName:
    Type: String
    Default: saltgate-member
    AllowedPattern: '[\w+=,.@-]{1,64}'
    ConstraintDescription: must be a role's name, without a path
    Description: As in the saltgate stack.
  ExternalId:
    Type: String
    Default: ""
    AllowedPattern: '([\w+=,.@:/-]{2,})?'
    ConstraintDescription: must be empty, or at least 2 letters, digits or _+=,.@:/-
    Description: As in the saltgate stack.
  Admission:
    Type: String
    Default: console
    AllowedValues: [console, tag, preseed, inventory]
    Description: As in the saltgate stack. console gives the role the right to read consoles, so choose it here before you do there.
  GroupsParameter:
    Type: String
    Default: ""
    AllowedPattern: '[\w./-]*'
    ConstraintDescription: must be empty, or the name of an SSM parameter, such as /saltgate/groups
    Description: As in the saltgate stack. The parameter itself is needed only in that stack's account and region.
  Receipts:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: As in the saltgate stack.
  PreseedPath:
    Type: String
    Default: /saltgate/keys
    AllowedPattern: '(/[\w.-]+)+'
    ConstraintDescription: must be an SSM path without a slash at the end, such as /saltgate/keys
    Description: As in the saltgate stack.
  LifecycleHooks:
    Type: String
    Default: ""
    AllowedPattern: '( *[\w/-]+ *(,|$))* *'
    ConstraintDescription: must be empty, or names of lifecycle hooks such as salt-launch,salt-drain, separated by commas
    Description: As in the saltgate stack.
  SpotDrain:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: As in the saltgate stack.

Conditions:
  IsOtherAccount: !Not [!Equals [!Ref AWS::AccountId, !Ref MainAccount]]
  # A role's name is taken in every region at once. In its own account saltgate needs no role.
  MakesRole: !And [{Condition: IsOtherAccount}, !Equals [!Ref AWS::Region, !Ref RoleRegion]]
  # The events of saltgate's own account and region reach it without help.
  Forwards: !Or [{Condition: IsOtherAccount}, !Not [!Equals [!Ref AWS::Region, !Ref MainRegion]]]
  HasExternalId: !Not [!Equals [!Ref ExternalId, ""]]
  WritesReceipts: !Equals [!Ref Receipts, "true"]
  # A group can choose console without a deploy.
  ReadsConsoles: !Or [!Equals [!Ref Admission, console], !Not [!Equals [!Ref GroupsParameter, ""]]]
  Preseeds: !Equals [!Ref Admission, preseed]
  HasHooks: !Not [!Equals [!Ref LifecycleHooks, ""]]
  ForwardsHooks: !And [{Condition: Forwards}, {Condition: HasHooks}]
  ForwardsSpot: !And [{Condition: Forwards}, !Equals [!Ref SpotDrain, "true"]]

Resources:
  MemberRole:
    Type: AWS::IAM::Role
    Condition: MakesRole
    Properties:
      RoleName: !Ref MemberRoleName
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: !Ref TrustedRoleArn
            Action: sts:AssumeRole
            Condition: !If
              - HasExternalId
              - StringEquals:
                  sts:ExternalId: !Ref ExternalId
              - !Ref AWS::NoValue
      Policies:
        - PolicyName: saltgate
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:DescribeInstances]
                Resource: "*" # EC2 cannot limit this call to certain instances.
              - !If
                - WritesReceipts
                - Effect: Allow
                  Action: [ec2:CreateTags]
                  Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                  # With any other tag, the role could forge a name or a proof.
                  Condition:
                    ForAllValues:StringEquals:
                      aws:TagKeys: ["saltgate:receipt"]
                    "Null":
                      aws:TagKeys: "false"
                - !Ref AWS::NoValue
              - !If
                - ReadsConsoles
                - Effect: Allow
                  Action: [ec2:GetConsoleOutput]
                  Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                - !Ref AWS::NoValue
              - !If
                - Preseeds
                - Effect: Allow
                  Action: [ssm:GetParametersByPath]
                  Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PreseedPath}
                - !Ref AWS::NoValue
              - !If
                - Preseeds
                - Effect: Allow
                  Action: [ssm:PutParameter, ssm:GetParameter, ssm:DeleteParameter]
                  Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PreseedPath}/i-*
                - !Ref AWS::NoValue
              # SSM asks for this when PutParameter carries a tag.
              - !If
                - Preseeds
                - Effect: Allow
                  Action: [ssm:AddTagsToResource]
                  Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PreseedPath}/i-*
                  Condition:
                    ForAllValues:StringEquals:
                      aws:TagKeys: ["saltgate:instance"]
                - !Ref AWS::NoValue
              - !If
                - HasHooks
                - Effect: Allow
                  Action: [autoscaling:DescribeAutoScalingInstances, autoscaling:DescribeLifecycleHooks]
                  Resource: "*" # Auto Scaling cannot limit these calls to certain groups.
                - !Ref AWS::NoValue
              - !If
                - HasHooks
                - Effect: Allow
                  Action: [autoscaling:CompleteLifecycleAction]
                  Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
                - !Ref AWS::NoValue

  ForwardRule:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      Description: Forwards EC2 state changes to saltgate.
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          # Only preseed has work to do before the instance boots.
          state: !If
            - Preseeds
            - [pending, running, shutting-down, terminated]
            - [running, shutting-down, terminated]
      Targets:
        - Id: saltgate
          Arn: !Sub arn:${AWS::Partition}:events:${MainRegion}:${MainAccount}:event-bus/${MainEventBus}
          RoleArn: !GetAtt ForwardRole.Arn

  ForwardHooksRule:
    Type: AWS::Events::Rule
    Condition: ForwardsHooks
    Properties:
      Description: Forwards Auto Scaling's lifecycle actions to saltgate.
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-launch Lifecycle Action, EC2 Instance-terminate Lifecycle Action]
      Targets:
        - Id: saltgate
          Arn: !Sub arn:${AWS::Partition}:events:${MainRegion}:${MainAccount}:event-bus/${MainEventBus}
          RoleArn: !GetAtt ForwardRole.Arn

  ForwardSpotRule:
    Type: AWS::Events::Rule
    Condition: ForwardsSpot
    Properties:
      Description: Forwards Spot interruption warnings to saltgate.
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning]
      Targets:
        - Id: saltgate
          Arn: !Sub arn:${AWS::Partition}:events:${MainRegion}:${MainAccount}:event-bus/${MainEventBus}
          RoleArn: !GetAtt ForwardRole.Arn

  # It has no fixed name, so each region can have its own, and no stack waits for another.
  ForwardRole:
    Type: AWS::IAM::Role
    Condition: Forwards
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sts:AssumeRole
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [events:PutEvents]
                Resource: !Sub arn:${AWS::Partition}:events:${MainRegion}:${MainAccount}:event-bus/${MainEventBus}
