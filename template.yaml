AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: saltgate accepts a Salt minion's key when its EC2 instance starts, and revokes it when the instance ends.

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: Salt master}
        Parameters: [SaltApiUrls, AllowPlainHttp, CredentialsParameter, KmsKeyArn, CaParameter, SaltEvents]
      - Label: {default: Salt extension}
        Parameters: [SaltExtension, MaxRoleLoss]
      - Label: {default: Auto Scaling and Spot}
        Parameters: [LifecycleHooks, SpotDrain]
      - Label: {default: Keys}
        Parameters: [MinionIdTemplates, GroupsParameter, Receipts, Admission, AdmissionWindow, KeyWait, PreseedPath, ProtectedMinions, DryRun]
      - Label: {default: Revocation}
        Parameters: [RevokeOn, PruneOrphans, MaxPrune]
      - Label: {default: Which instances may join}
        Parameters: [RequiredTags, AllowedVpcs, AllowedImages, AllowedProfiles]
      - Label: {default: Accounts and regions}
        Parameters: [Accounts, OrganizationId, ExcludedAccounts, Regions, MemberRoleName, HopRoleArn, ExternalId]
      - Label: {default: Network}
        Parameters: [SubnetIds, SecurityGroupIds]
      - Label: {default: Operation}
        Parameters: [SweepSchedule, MaxConcurrency, RevokeConcurrency, AlarmEmail, AlarmTopicArn, LogRetentionDays, Architecture]

# A pattern passes only what saltgate can read. The settings also share Lambda's 4 KB of variables, and CloudFormation
# cannot add up their lengths, so each list's MaxLength is the room that the usual values of the others leave.
# The patterns are Java's, where a group that is repeated for each character of a long list overflows the stack: hence ++.
Parameters:
  SaltApiUrls:
    Type: String
    # The host is a name, an IPv4 address or an IPv6 address, and the port is at most 65535.
    AllowedPattern: '(?i) *(https?://(([\w-]+\.)*[a-z][\w-]*\.?|((25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])\.){3}(25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])|\[([0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}|([0-9a-f]{1,4}(:[0-9a-f]{1,4}){0,3})?::([0-9a-f]{1,4}(:[0-9a-f]{1,4}){0,2})?)\])(:([1-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[^\s,@?#]*)? *(,[ ,]*|$))+'
    MaxLength: 2800
    ConstraintDescription: 'must be URLs such as https://salt.example.com:8443, separated by commas, without a login, ? or #. It can have at most 2,800 characters'
    Description: The URL of salt-api, such as https://salt.example.com:8443. Comma-separated, one for each master.
  AllowPlainHttp:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Allow http:// URLs, which send the password in the clear.
  CredentialsParameter:
    Type: String
    Default: /saltgate/credentials
    AllowedPattern: '[\w./-]+'
    ConstraintDescription: must be the name of an SSM parameter, such as /saltgate/credentials
    Description: The SSM SecureString that holds the salt-api login, as JSON with username, password and eauth, and the receipt_key that signs receipts.
  CaParameter:
    Type: String
    Default: ""
    AllowedPattern: '[\w./-]*'
    ConstraintDescription: must be empty, or the name of an SSM parameter, such as /saltgate/ca
    Description: The SSM parameter with a private CA, or the master's self-signed certificate. Empty trusts public roots.
  MinionIdTemplates:
    Type: String
    Default: "{instance_id}"
    # The second look-ahead asks each template for an instance id, or another placeholder that tells instances apart and
    # no *, or a * and some text.
    AllowedPattern: ' *((?![^,]{401})(?=[^,]*\{ *instance_|[^,*]*\{ *[pt][^,*]*(,|$)|(?=[^,]*\*)(\*|\{[^}]*\})*[\w.-])([\w.*-]++|\{ *(instance_(id|hex)|private_(dns|host|ip|ip_dashed)|public_dns|account|az|region|tag: *[^\s{},*][^\n{},*]*) *\})+(@[0-9]{12})? *(,[ ,]*|$))*'
    MaxLength: 2800
    ConstraintDescription: must be templates such as web-{instance_id} or EC2AMAZ-*, separated by commas. Each needs one of {instance_id} {instance_hex} {private_dns} {private_host} {private_ip} {private_ip_dashed} {public_dns} {tag:Key}, or text and a *, and may also have {account} {az} {region}. It can have at most 2,800 characters
    Description: The shapes that minion ids have, such as {tag:Name}-{instance_id}. Comma-separated.
  GroupsParameter:
    Type: String
    Default: ""
    AllowedPattern: '[\w./-]*'
    ConstraintDescription: must be empty, or the name of an SSM parameter, such as /saltgate/groups
    Description: The SSM parameter with the groups, as YAML, which give each part of the fleet its own ids and evidence. Store it before you deploy.
  Receipts:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Tag each instance with the key that it joined with. A template without an instance id needs this.
  Admission:
    Type: String
    Default: console
    AllowedValues: [console, tag, preseed, inventory]
    Description: The evidence that admits a key. With console, the instance prints its key's fingerprint on its serial console. tag suits Xen instance types and very fast launch rates. inventory asks for no proof, so whoever first asks under a new instance's id gets in.
  AdmissionWindow:
    Type: String
    Default: 30m
    AllowedPattern: ' *([0-9]{1,5} ?h(ours?|rs?)? ?)?([0-9]{1,5} ?m(in(ute)?s?)? ?)?([0-9]{1,8} ?s(ec(ond)?s?)?)? *|[0-9]{1,5}\.[0-9]{1,5}[hms]|PT[0-9]{1,5}(H([0-9]{1,5}M)?([0-9]{1,5}S)?|M([0-9]{1,5}S)?|S)'
    ConstraintDescription: must be a duration such as 90s, 5m or 1h30m
    Description: How long after its start an instance counts as new, such as 90s, 30m or 2h. Only a new instance can replace its key under console, or join under inventory.
  KeyWait:
    Type: String
    Default: 5m
    AllowedPattern: ' *([0-9]{1,5} ?h(ours?|rs?)? ?)?([0-9]{1,5} ?m(in(ute)?s?)? ?)?([0-9]{1,8} ?s(ec(ond)?s?)?)? *|[0-9]{1,5}\.[0-9]{1,5}[hms]|PT[0-9]{1,5}(H([0-9]{1,5}M)?([0-9]{1,5}S)?|M([0-9]{1,5}S)?|S)'
    ConstraintDescription: must be a duration such as 90s, 5m or 1h30m
    Description: How long after an instance's start to wait for its minion's key. 0s does not wait.
  PreseedPath:
    Type: String
    Default: /saltgate/keys
    AllowedPattern: '(/[\w.-]+)+'
    ConstraintDescription: must be an SSM path without a slash at the end, such as /saltgate/keys
    Description: With preseed, the SSM path under which each key waits for its instance. Keep nothing else there.
  RequiredTags:
    Type: String
    Default: ""
    # The first two look-aheads refuse the AWS CLI's spellings, and a key with two values. The other two refuse, in each
    # tag, quotes, braces, tag: and !, and a value with *, | or a second tag in it.
    AllowedPattern: '(?!(?=(.*,)? *(?i:Key|Name) *=)(.*,)? *(?i:Values?) *=)(?!(.*,)? *([^,=]*[^,= ]) *=.*, *\4 *=) *((?!tag:|!|([^,=]*= *)?["''{\[=]|[^,=]*["''}!] *(=|,|$)|[^,]*["''}] *(,|$))(?![^,=]*=([^,]*[*|]| *(;|[^ ,][^,]*[; ])[^,]*=))[^\s,\xa0][^\t\n\r,\xa0]*(,[ ,]*|$))*'
    MaxLength: 2800
    ConstraintDescription: must be empty, or tags such as Salt=yes,Team with each key once, and without quotes, braces, !, | or *. Write Salt=yes for Key=Salt,Value=yes, and Team alone for any value. It can have at most 2,800 characters
    Description: The tags that an instance needs to join, each as Key=Value or Key. Comma-separated.
  AllowedVpcs:
    Type: String
    Default: ""
    AllowedPattern: '(?i)( *vpc-[0-9a-f]+ *(,|$))* *'
    MaxLength: 2800
    ConstraintDescription: must be empty, or ids such as vpc-0abc1234, separated by commas. It can have at most 2,800 characters. For more, use RequiredTags or GroupsParameter instead
    Description: The ids of the VPCs whose instances may join. Comma-separated; empty allows any.
  AllowedImages:
    Type: String
    Default: ""
    AllowedPattern: '(?i)( *ami-[0-9a-f]+ *(,|$))* *'
    MaxLength: 2800
    ConstraintDescription: must be empty, or ids such as ami-0abc1234, separated by commas. It can have at most 2,800 characters. For more, use RequiredTags or GroupsParameter instead
    Description: The ids of the AMIs whose instances may join. Comma-separated; empty allows any.
  AllowedProfiles:
    Type: String
    Default: ""
    AllowedPattern: '( *([\w.+=@-]+|arn:[^\s,]+:instance-profile/[^\s,]+) *(,|$))* *'
    MaxLength: 2800
    ConstraintDescription: must be empty, or names or ARNs of instance profiles (not of roles), separated by commas. It can have at most 2,800 characters. For more, use RequiredTags or GroupsParameter instead
    Description: The instance profiles, by ARN or name, whose instances may join. Comma-separated; empty allows any.
  ProtectedMinions:
    Type: String
    Default: ""
    # The look-ahead refuses the mark of a regular expression: .* at the start, or after - or _. A range must run upwards.
    AllowedPattern: '(?s)(?!(.*[-_,\n])?\s*\.\*)\s*(([\w.*?-]++|\[[!^]?([\w.]|0-[0-9]|1-[1-9]|2-[2-9]|3-[3-9]|4-[4-9]|5-[5-9]|6-[6-9]|7-[7-9]|8-9|a-[a-z]|A-[A-Z])+-?\])+[ \t\r]*([,\n][\s,]*|$))*'
    MaxLength: 2800
    ConstraintDescription: must be empty, or globs without quotes or braces, separated by commas, such as salt-*,db[1-3]. A range of letters starts at a, so write [bcd] for [b-d]. Regular expressions and Salt matchers are not read, so write vault-* for ^vault-.* or E@vault-.*. It can have at most 2,800 characters. For more, use globs in place of names
    Description: Globs for the minion ids whose keys are never changed. Comma-separated.
  RevokeOn:
    Type: String
    Default: event
    AllowedValues: [event, sweep]
    Description: When a dead instance's key is deleted. Each delete makes every minion authenticate again; sweep sends fewer.
  PruneOrphans:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Let a sweep delete accepted keys that belong to no instance. Keys from unwatched accounts and regions look the same.
  MaxPrune:
    Type: String
    Default: "10"
    AllowedPattern: '[0-9]{1,9}'
    ConstraintDescription: must be a whole number, such as 10
    Description: With more orphans than this, a sweep deletes none.
  Accounts:
    Type: String
    Default: ""
    AllowedPattern: '(organization|[0-9]{12}( *, *[0-9]{12})*)?'
    MaxLength: 2800
    ConstraintDescription: must be empty, the word organization, or account ids of 12 digits separated by commas. It can have at most 2,800 characters. For more than 200 accounts, set it to organization, and name those to leave out in ExcludedAccounts
    Description: The ids of the accounts to watch, comma-separated, or organization. Empty watches only this one.
  ExcludedAccounts:
    Type: String
    Default: ""
    AllowedPattern: '([0-9]{12}( *, *[0-9]{12})*)?'
    MaxLength: 2800
    ConstraintDescription: must be empty, or account ids of 12 digits separated by commas. It can have at most 2,800 characters. For more than 200 accounts, name those to watch in Accounts instead
    Description: The ids of accounts not to watch. Comma-separated.
  Regions:
    Type: String
    Default: ""
    AllowedPattern: '( *[a-z]+(-[a-z]+)+-[0-9]+ *(,|$))*'
    MaxLength: 2800
    ConstraintDescription: must be empty, or regions such as us-east-1, separated by commas. It can have at most 2,800 characters
    Description: The regions to watch in each account. Comma-separated; empty watches only this one.
  MemberRoleName:
    Type: String
    Default: saltgate-member
    AllowedPattern: '([\w+=,.@-]+/)*[\w+=,.@-]{1,64}'
    ConstraintDescription: must be a role's name, such as saltgate-member, and not its ARN
    Description: The role to assume in each other account. deploy/member.yaml makes it.
  HopRoleArn:
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:iam::[0-9]{12}:role/[\w+=,.@/-]+)?'
    ConstraintDescription: must be empty, or the ARN of a role
    Description: A role to pass through on the way to the member roles and to the organization's list of accounts.
  # Not NoEcho: it is no secret, and `sam deploy --guided` would ignore the default and ask for ever.
  ExternalId:
    Type: String
    Default: ""
    AllowedPattern: '([\w+=,.@:/-]{2,})?'
    MaxLength: 1224
    ConstraintDescription: must be empty, or at least 2 letters, digits or _+=,.@:/-. It can have at most 1,224 characters
    Description: The external id that the hop role and the member roles ask for.
  SaltExtension:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Call saltgate's extension in place of Salt's own key functions, and give minions their roles. Every master must have it, as setup-master.sh installs it.
  MaxRoleLoss:
    Type: String
    Default: "10"
    AllowedPattern: '[0-9]{1,9}'
    ConstraintDescription: must be a whole number, such as 10
    Description: With SaltExtension, a sweep that would take roles from more of one group's minions than this takes none of theirs.
  LifecycleHooks:
    Type: String
    Default: ""
    AllowedPattern: '( *[\w/-]{1,255} *(,|$))* *'
    MaxLength: 2800
    ConstraintDescription: must be empty, or names of lifecycle hooks such as salt-launch,salt-drain, separated by commas. It can have at most 2,800 characters
    Description: The names of the Auto Scaling lifecycle hooks to answer, once Salt has configured or drained an instance. Comma-separated.
  SpotDrain:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Run the master's drain states on a minion whose instance gets a Spot interruption warning. It needs SaltExtension.
  SaltEvents:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Put each accept and revocation on the master's event bus, for Salt's reactor.
  DryRun:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Decide and report, but change no key, tag or parameter.

  # The rest shape the stack. The binary does not read them.
  OrganizationId:
    Type: String
    Default: ""
    AllowedPattern: '(o-[a-z0-9]{10,32})?'
    ConstraintDescription: must be empty, or an id such as o-a1b2c3d4e5
    Description: The organization whose accounts may forward events. Needed when Accounts is organization.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\w-]+)?'
    ConstraintDescription: must be empty, or the ARN of a KMS key (not of an alias)
    Description: The KMS key that the credentials are stored under. Empty suits only the account's default key for SSM.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: '(subnet-[0-9a-f]+)?'
    ConstraintDescription: must be empty, or ids such as subnet-0abc1234, separated by commas
    Description: Subnets to run in, which must reach the master, EC2, SSM and STS, and with hooks Auto Scaling. Comma-separated; empty uses no VPC.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: '(sg-[0-9a-f]+)?'
    ConstraintDescription: must be empty, or ids such as sg-0abc1234, separated by commas
    Description: The functions' security groups, needed with SubnetIds. Comma-separated.
  SweepSchedule:
    Type: String
    Default: rate(5 minutes)
    AllowedPattern: 'rate\((1 (minute|hour|day)|([2-9]|[1-9][0-9]+) (minutes|hours|days))\)|cron\(\S+( \S+){5}\)'
    ConstraintDescription: must be an EventBridge schedule, such as rate(5 minutes), rate(1 minute) or cron(0/10 * * * ? *)
    Description: How often every key is settled. Keep it well under an hour, within which EC2 forgets a terminated instance.
  MaxConcurrency:
    Type: Number
    Default: 2
    MinValue: 0
    Description: How many launches are handled at once. The stack reserves this plus RevokeConcurrency, 3 in all by default. A new account cannot reserve any, so the deploy fails there unless this is 0. 0 reserves nothing at all and sets no limit, so waiting invocations can take all of the account's concurrency from its other functions. With 0, set RequiredTags, and have the Lambda quota raised.
  RevokeConcurrency:
    Type: Number
    Default: 1
    MinValue: 0
    Description: How many terminations are handled at once, reserved on top of MaxConcurrency. If either is 0, none is reserved for them and they have no limit. Use 0 if the account has no more concurrency to reserve.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: '([\w.%+''=-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+)?'
    ConstraintDescription: must be empty, or one e-mail address, such as ops@example.com
    Description: An address that the alarms are sent to, once it has confirmed the e-mail that AWS sends it.
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[\w-]+)?'
    ConstraintDescription: must be empty, or the ARN of a standard SNS topic
    Description: An SNS topic of your own that the alarms notify. With neither this nor AlarmEmail, they only show in CloudWatch.
  LogRetentionDays:
    Type: Number
    Default: 400
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How many days the log of decisions is kept, even after the stack is deleted. The default covers a yearly audit.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: The functions' processor, whatever machine builds them. For arm64, give the same value to sam build, or the binary will not start.

Rules:
  SubnetsAndSecurityGroupsGoTogether:
    Assertions:
      - AssertDescription: Set both SubnetIds and SecurityGroupIds, or neither.
        Assert: !Or
          - !And [Fn::Contains: [!Ref SubnetIds, ""], Fn::Contains: [!Ref SecurityGroupIds, ""]]
          - !And [!Not [Fn::Contains: [!Ref SubnetIds, ""]], !Not [Fn::Contains: [!Ref SecurityGroupIds, ""]]]
  AnOrganizationIsNamed:
    RuleCondition: !Equals [!Ref Accounts, organization]
    Assertions:
      - AssertDescription: Set OrganizationId when Accounts is organization.
        Assert: !Not [!Equals [!Ref OrganizationId, ""]]
  SpotDrainHasTheExtension:
    RuleCondition: !Equals [!Ref SpotDrain, "true"]
    Assertions:
      - AssertDescription: SpotDrain needs SaltExtension=true, since the extension runs the drain states.
        Assert: !Equals [!Ref SaltExtension, "true"]

Conditions:
  HasAccounts: !Not [!Equals [!Ref Accounts, ""]]
  HasExcludedAccounts: !Not [!Equals [!Ref ExcludedAccounts, ""]]
  HasRegions: !Not [!Equals [!Ref Regions, ""]]
  HasMembers: !Or [!Condition HasAccounts, !Condition HasRegions]
  HasHopRole: !Not [!Equals [!Ref HopRoleArn, ""]]
  WatchesOrganization: !Equals [!Ref Accounts, organization]
  ListsAccounts: !And [!Condition WatchesOrganization, !Not [!Condition HasHopRole]]
  HasCaParameter: !Not [!Equals [!Ref CaParameter, ""]]
  HasGroups: !Not [!Equals [!Ref GroupsParameter, ""]]
  HasExtension: !Equals [!Ref SaltExtension, "true"]
  HasHooks: !Not [!Equals [!Ref LifecycleHooks, ""]]
  HasMemberHooks: !And [!Condition HasHooks, !Condition HasMembers]
  DrainsSpot: !Equals [!Ref SpotDrain, "true"]
  DrainsMemberSpot: !And [!Condition DrainsSpot, !Condition HasMembers]
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  WritesReceipts: !Equals [!Ref Receipts, "true"]
  # A group can choose console without a deploy.
  ReadsConsoles: !Or [!Equals [!Ref Admission, console], !Condition HasGroups]
  Preseeds: !Equals [!Ref Admission, preseed]
  SweepsEveryFiveMinutes: !Equals [!Ref SweepSchedule, rate(5 minutes)]
  ReservesConcurrency: !Not [!Equals [!Ref MaxConcurrency, "0"]]
  ReservesRevokeConcurrency: !And [!Condition ReservesConcurrency, !Not [!Equals [!Ref RevokeConcurrency, "0"]]]

Globals:
  Function:
    CodeUri: .
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: 128
    # An invocation waits for the minion's key, which arrives well after the event.
    Timeout: 600
    # saltgate writes its lines, and the metrics among them, as JSON itself.
    LoggingConfig:
      LogGroup: !Ref LogGroup
    VpcConfig: !If
      - HasVpc
      - SubnetIds: !Ref SubnetIds
        SecurityGroupIds: !Ref SecurityGroupIds
      - !Ref AWS::NoValue
    Environment:
      Variables:
        SALTGATE_SALT_API_URLS: !Ref SaltApiUrls
        SALTGATE_ALLOW_PLAIN_HTTP: !Ref AllowPlainHttp
        SALTGATE_CREDENTIALS_PARAMETER: !Ref CredentialsParameter
        SALTGATE_CA_PARAMETER: !Ref CaParameter
        SALTGATE_MINION_ID_TEMPLATES: !Ref MinionIdTemplates
        SALTGATE_GROUPS_PARAMETER: !Ref GroupsParameter
        SALTGATE_RECEIPTS: !Ref Receipts
        SALTGATE_ADMISSION: !Ref Admission
        SALTGATE_ADMISSION_WINDOW: !Ref AdmissionWindow
        SALTGATE_KEY_WAIT: !Ref KeyWait
        SALTGATE_REQUIRED_TAGS: !Ref RequiredTags
        SALTGATE_ALLOWED_VPCS: !Ref AllowedVpcs
        SALTGATE_ALLOWED_IMAGES: !Ref AllowedImages
        SALTGATE_ALLOWED_PROFILES: !Ref AllowedProfiles
        SALTGATE_PROTECTED_MINIONS: !Ref ProtectedMinions
        SALTGATE_REVOKE_ON: !Ref RevokeOn
        SALTGATE_PRUNE_ORPHANS: !Ref PruneOrphans
        SALTGATE_MAX_PRUNE: !Ref MaxPrune
        SALTGATE_PRESEED_PATH: !Ref PreseedPath
        SALTGATE_ACCOUNTS: !Ref Accounts
        SALTGATE_EXCLUDED_ACCOUNTS: !Ref ExcludedAccounts
        SALTGATE_REGIONS: !Ref Regions
        SALTGATE_MEMBER_ROLE_NAME: !Ref MemberRoleName
        SALTGATE_HOP_ROLE_ARN: !Ref HopRoleArn
        SALTGATE_EXTERNAL_ID: !Ref ExternalId
        SALTGATE_SALT_EXTENSION: !Ref SaltExtension
        SALTGATE_MAX_ROLE_LOSS: !Ref MaxRoleLoss
        SALTGATE_LIFECYCLE_HOOKS: !Ref LifecycleHooks
        SALTGATE_SPOT_DRAIN: !Ref SpotDrain
        SALTGATE_SALT_EVENTS: !Ref SaltEvents
        SALTGATE_DRY_RUN: !Ref DryRun
        # The metrics' Stack dimension.
        SALTGATE_STACK_NAME: !Ref AWS::StackName

Resources:
  # It comes first, since SAM names the folder of the shared build after the first function.
  GateFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
    Properties:
      Description: Waits for a new EC2 instance's Salt minion key, and accepts it.
      Role: !GetAtt GateRole.Arn
      # Reserving 0 would switch the function off.
      ReservedConcurrentExecutions: !If [ReservesConcurrency, !Ref MaxConcurrency, !Ref AWS::NoValue]
      EventInvokeConfig:
        # Lambda would otherwise retry a throttled event for 6 hours. Its back-off soon reaches 5 minutes, so with
        # much less than an hour a burst sends events to the failure queue although their work is done.
        MaximumEventAgeInSeconds: 3600
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure:
            Type: SQS
            Destination: !GetAtt FailureQueue.Arn
      Events:
        StateChange:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance State-change Notification]
              detail:
                # Only preseed has work to do before the instance boots.
                state: !If [Preseeds, [pending, running], [running]]
            RetryPolicy:
              MaximumEventAgeInSeconds: 3600
            DeadLetterConfig:
              Arn: !GetAtt FailureQueue.Arn

  # A function of its own, so that a termination never queues behind invocations that wait for keys.
  RevokeFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
    Properties:
      Description: Revokes a Salt minion's key when its EC2 instance ends.
      Role: !GetAtt GateRole.Arn
      Environment:
        Variables:
          SALTGATE_KEY_WAIT: 0s
      # One invocation revokes every dead instance in its account and region, so more mostly add load on the master.
      ReservedConcurrentExecutions: !If [ReservesRevokeConcurrency, !Ref RevokeConcurrency, !Ref AWS::NoValue]
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 3600
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure:
            Type: SQS
            Destination: !GetAtt FailureQueue.Arn
      Events:
        StateChange:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance State-change Notification]
              detail:
                # A stopped instance keeps its key. RevokeOn=sweep needs these too, for the deletes that cannot wait.
                state: [shutting-down, terminated]
            RetryPolicy:
              MaximumEventAgeInSeconds: 3600
            DeadLetterConfig:
              Arn: !GetAtt FailureQueue.Arn

  # A function of its own, outside MaxConcurrency, so that a burst of launches cannot starve it.
  SweepFunction:
    Type: AWS::Serverless::Function
    # SAM compiles once for functions whose code, runtime, architecture and metadata are the same.
    Metadata:
      BuildMethod: rust-cargolambda
    Properties:
      Description: Settles every Salt minion key on a schedule, and takes an operator's commands.
      Role: !GetAtt GateRole.Arn
      # It holds every key and every instance at once.
      MemorySize: 256
      # The next sweep does all that a missed one would have, so none is retried or sent to the failure queue.
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 0
      Events:
        Schedule:
          Type: Schedule
          Properties:
            Schedule: !Ref SweepSchedule
            RetryPolicy:
              MaximumEventAgeInSeconds: 300

  # Warnings come in hundreds and give two minutes, so they need a function without a concurrency limit. The sweep's has
  # none either, but it retries nothing.
  SpotFunction:
    Type: AWS::Serverless::Function
    Condition: DrainsSpot
    Metadata:
      BuildMethod: rust-cargolambda
    Properties:
      Description: Starts a Salt minion's drain when its EC2 instance gets a Spot interruption warning.
      Role: !GetAtt GateRole.Arn
      EventInvokeConfig:
        # saltgate runs nothing for an older warning, and Lambda's second retry would come no sooner than this.
        MaximumEventAgeInSeconds: 180
        MaximumRetryAttempts: 1
        DestinationConfig:
          OnFailure:
            Type: SQS
            Destination: !GetAtt FailureQueue.Arn
      Events:
        Warning:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning]
            RetryPolicy:
              MaximumEventAgeInSeconds: 180
            DeadLetterConfig:
              Arn: !GetAtt FailureQueue.Arn

  # How `saltgate --stack NAME` finds the function that runs its commands.
  StackParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /saltgate/stacks/${AWS::StackName}
      Description: Tells the saltgate command line which function takes this stack's commands.
      Type: String
      Value: !Sub '{"function": "${SweepFunction.Arn}"}'

  # IAM cannot tell one payload from another, but it can tell this ARN from the function's own. So can saltgate, which
  # under this name runs only the commands that change nothing.
  ReadOnlyAlias:
    Type: AWS::Lambda::Alias
    Properties:
      Name: read-only
      Description: Takes only the commands that change nothing.
      FunctionName: !Ref SweepFunction
      FunctionVersion: $LATEST

  # With a name of its own, the deploy would need CAPABILITY_NAMED_IAM.
  ReadOnlyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: !Sub Allows the commands of saltgate --stack ${AWS::StackName} that change nothing.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [lambda:InvokeFunction]
            Resource: !Ref ReadOnlyAlias
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/saltgate/stacks/${AWS::StackName}

  GateRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      Policies:
        # The calls that saltgate makes. It also calls sts:GetCallerIdentity, which needs no permission.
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
                  Resource: !If
                    - HasRegions
                    - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                    - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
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
                  Resource: !If
                    - HasRegions
                    - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                    - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                - !Ref AWS::NoValue
              - !If
                - Preseeds
                - Effect: Allow
                  Action: [ssm:GetParametersByPath]
                  Resource: !If
                    - HasRegions
                    - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PreseedPath}
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${PreseedPath}
                - !Ref AWS::NoValue
              - !If
                - Preseeds
                - Effect: Allow
                  Action: [ssm:PutParameter, ssm:GetParameter, ssm:DeleteParameter]
                  # Only names like an instance's, in case the credentials lie under the same path.
                  Resource: !If
                    - HasRegions
                    - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PreseedPath}/i-*
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${PreseedPath}/i-*
                - !Ref AWS::NoValue
              # SSM asks for this when PutParameter carries a tag.
              - !If
                - Preseeds
                - Effect: Allow
                  Action: [ssm:AddTagsToResource]
                  Resource: !If
                    - HasRegions
                    - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PreseedPath}/i-*
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${PreseedPath}/i-*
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
                  Resource: !If
                    - HasRegions
                    - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
                    - !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*
                - !Ref AWS::NoValue
              - !If
                - HasAccounts
                - Effect: Allow
                  Action: [sts:AssumeRole]
                  Resource: !If [HasHopRole, !Ref HopRoleArn, !Sub "arn:${AWS::Partition}:iam::*:role/${MemberRoleName}"]
                - !Ref AWS::NoValue
              - !If
                - ListsAccounts
                - Effect: Allow
                  Action: [organizations:ListAccounts]
                  Resource: "*" # This call has no resource.
                - !Ref AWS::NoValue
              # For doctor, to see which KMS key a parameter is stored under. It gives no values.
              - Effect: Allow
                Action: [ssm:DescribeParameters]
                Resource: "*" # SSM cannot limit this call to certain parameters.
              - Effect: Allow
                Action: [ssm:GetParameter]
                # An ARN has one slash before the name, whether or not the name starts with one.
                Resource:
                  - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${CredentialsParameter}"]]
                  - !If
                    - HasCaParameter
                    - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${CaParameter}"]]
                    - !Ref AWS::NoValue
                  - !If
                    - HasGroups
                    - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${GroupsParameter}"]]
                    - !Ref AWS::NoValue
        # The calls that Lambda and SSM make on its behalf.
        - PolicyName: platform
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt FailureQueue.Arn
              - !If
                - HasKmsKey
                - Effect: Allow
                  Action: [kms:Decrypt]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub ssm.${AWS::Region}.amazonaws.com
                      kms:EncryptionContext:PARAMETER_ARN:
                        - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${CredentialsParameter}"]]
                        - !If
                          - HasCaParameter
                          - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${CaParameter}"]]
                          - !Ref AWS::NoValue
                        - !If
                          - HasGroups
                          - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${GroupsParameter}"]]
                          - !Ref AWS::NoValue
                - !Ref AWS::NoValue
              - !If
                - HasVpc
                - Effect: Allow
                  Action:
                    - ec2:AssignPrivateIpAddresses
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*" # Lambda requires these on every resource.
                  # Only calls from the function's own code carry this key, so the rights are Lambda's alone.
                  Condition:
                    "Null":
                      lambda:SourceFunctionArn: "true"
                - !Ref AWS::NoValue

  # A drain is waited for, so its event goes to the function that may wait. That tells the hooks apart by name.
  HookRule:
    Type: AWS::Events::Rule
    Condition: HasHooks
    Properties:
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-launch Lifecycle Action, EC2 Instance-terminate Lifecycle Action]
      Targets:
        - Id: saltgate
          Arn: !GetAtt GateFunction.Arn
          RetryPolicy:
            MaximumEventAgeInSeconds: 3600
          DeadLetterConfig:
            Arn: !GetAtt FailureQueue.Arn

  HookRulePermission:
    Type: AWS::Lambda::Permission
    Condition: HasHooks
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref GateFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt HookRule.Arn

  # On the default bus, a member's events would also set off the rules written for this account's own instances.
  MemberBus:
    Type: AWS::Events::EventBus
    Condition: HasMembers
    Properties:
      Name: !Sub ${AWS::StackName}-members

  # GateFunction's StateChange again, for that bus. SAM's own events cannot have a condition.
  MemberRule:
    Type: AWS::Events::Rule
    Condition: HasMembers
    Properties:
      EventBusName: !GetAtt MemberBus.Name
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: !If [Preseeds, [pending, running], [running]]
      Targets:
        - Id: saltgate
          Arn: !GetAtt GateFunction.Arn
          RetryPolicy:
            MaximumEventAgeInSeconds: 3600
          DeadLetterConfig:
            Arn: !GetAtt FailureQueue.Arn

  MemberRulePermission:
    Type: AWS::Lambda::Permission
    Condition: HasMembers
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref GateFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt MemberRule.Arn

  # RevokeFunction's StateChange again, for that bus.
  MemberRevokeRule:
    Type: AWS::Events::Rule
    Condition: HasMembers
    Properties:
      EventBusName: !GetAtt MemberBus.Name
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [shutting-down, terminated]
      Targets:
        - Id: saltgate
          Arn: !GetAtt RevokeFunction.Arn
          RetryPolicy:
            MaximumEventAgeInSeconds: 3600
          DeadLetterConfig:
            Arn: !GetAtt FailureQueue.Arn

  MemberRevokeRulePermission:
    Type: AWS::Lambda::Permission
    Condition: HasMembers
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref RevokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt MemberRevokeRule.Arn

  # HookRule again, for that bus.
  MemberHookRule:
    Type: AWS::Events::Rule
    Condition: HasMemberHooks
    Properties:
      EventBusName: !GetAtt MemberBus.Name
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-launch Lifecycle Action, EC2 Instance-terminate Lifecycle Action]
      Targets:
        - Id: saltgate
          Arn: !GetAtt GateFunction.Arn
          RetryPolicy:
            MaximumEventAgeInSeconds: 3600
          DeadLetterConfig:
            Arn: !GetAtt FailureQueue.Arn

  MemberHookRulePermission:
    Type: AWS::Lambda::Permission
    Condition: HasMemberHooks
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref GateFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt MemberHookRule.Arn

  # SpotFunction's Warning again, for that bus.
  MemberSpotRule:
    Type: AWS::Events::Rule
    Condition: DrainsMemberSpot
    Properties:
      EventBusName: !GetAtt MemberBus.Name
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning]
      Targets:
        - Id: saltgate
          Arn: !GetAtt SpotFunction.Arn
          RetryPolicy:
            MaximumEventAgeInSeconds: 180
          DeadLetterConfig:
            Arn: !GetAtt FailureQueue.Arn

  MemberSpotRulePermission:
    Type: AWS::Lambda::Permission
    Condition: DrainsMemberSpot
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref SpotFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt MemberSpotRule.Arn

  # This account's other regions need no policy: their forwarding role is enough.
  MemberBusPolicy:
    Type: AWS::Events::EventBusPolicy
    Condition: HasAccounts
    Properties:
      EventBusName: !GetAtt MemberBus.Name
      StatementId: members
      Statement:
        Effect: Allow
        Principal: "*"
        Action: events:PutEvents
        Resource: !GetAtt MemberBus.Arn
        Condition:
          StringEquals: !If
            - WatchesOrganization
            - aws:PrincipalOrgID: !Ref OrganizationId
            - aws:PrincipalAccount: !Split [",", !Join ["", !Split [" ", !Ref Accounts]]]
          StringNotEquals: !If
            - HasExcludedAccounts
            - aws:PrincipalAccount: !Split [",", !Join ["", !Split [" ", !Ref ExcludedAccounts]]]
            - !Ref AWS::NoValue
          ForAllValues:StringEquals:
            events:source: !If [HasHooks, [aws.ec2, aws.autoscaling], [aws.ec2]]

  # The audit trail outlives the stack, unless the stack's creation is rolled back. CloudFormation chooses the name, so
  # the log that one stack leaves is never in the way of the next. Giving it a name would also replace it.
  LogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # The dashboard repeats both queries, since a widget cannot refer to a saved one.
  MinionHistoryQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/minion-history
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        # Replace MINION_ID, in both places, with a minion's id or an instance's.
        filter ispresent(action) and (minion_id = 'MINION_ID' or instance_id = 'MINION_ID')
        | fields @timestamp, message, action, reason, trigger, identity, note, detail, fingerprint, key_state, minion_id, instance_id, master
        | sort @timestamp desc
        | limit 1000

  # Accepts and revokes are read too, so that an id leaves the table when its hold ends. latest() passes over
  # a line that lacks the field, so without coalesce() an earlier reason's fix could show.
  HeldKeysQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/held-keys
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        # Each sweep logs what it holds. A key that was last seen before the latest sweep is no longer held.
        filter ispresent(minion_id) and action in ['hold', 'accept', 'revoke'] and (message = 'decision' or trigger != 'operator')
        | fields coalesce(fix, '-') as fix_or_none
        | stats latest(@timestamp) as seen, latest(action) as last_action, latest(reason) as held_as, latest(detail) as why, latest(fix_or_none) as next_command by minion_id, master
        | filter last_action = 'hold'
        | sort seen desc
        | display fromMillis(seen) as last_seen, minion_id, held_as, why, next_command, master
        | limit 1000

  FailureQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600 # 14 days, the most that SQS allows.
      SqsManagedSseEnabled: true

  FailureQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref FailureQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt FailureQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt GateFunctionStateChange.Arn
                  - !GetAtt RevokeFunctionStateChange.Arn
                  - !If [HasMembers, !GetAtt MemberRule.Arn, !Ref AWS::NoValue]
                  - !If [HasMembers, !GetAtt MemberRevokeRule.Arn, !Ref AWS::NoValue]
                  - !If [HasHooks, !GetAtt HookRule.Arn, !Ref AWS::NoValue]
                  - !If [HasMemberHooks, !GetAtt MemberHookRule.Arn, !Ref AWS::NoValue]
                  - !If [DrainsSpot, !GetAtt SpotFunctionWarning.Arn, !Ref AWS::NoValue]
                  - !If [DrainsMemberSpot, !GetAtt MemberSpotRule.Arn, !Ref AWS::NoValue]

  # Not encrypted: CloudWatch cannot publish under AWS's own key for SNS, and an alarm holds no secret.
  EmailTopic:
    Type: AWS::SNS::Topic
    Condition: HasAlarmEmail
    Properties:
      # The e-mail's sender.
      DisplayName: saltgate

  EmailTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Condition: HasAlarmEmail
    Properties:
      Topics: [!Ref EmailTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: alarms
            Effect: Allow
            Principal:
              Service: cloudwatch.amazonaws.com
            Action: sns:Publish
            Resource: !Ref EmailTopic
            Condition:
              # Any name, since CloudFormation may shorten the stack's name in an alarm's.
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:*

  EmailSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref EmailTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  # Lambda's own count, since it includes crashes and time-outs, which saltgate cannot report.
  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        saltgate failed to handle an instance's start, so its minion may still be waiting to join.
        To find the cause, run `saltgate --stack ${AWS::StackName} doctor`. The log group ${LogGroup} has the error.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - Name: FunctionName
          Value: !Ref GateFunction
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  RevokeErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        saltgate failed to handle an instance's end, so its key may still be accepted.
        To find the cause, run `saltgate --stack ${AWS::StackName} doctor`. The log group ${LogGroup} has the error.
        Once it is mended, `saltgate --stack ${AWS::StackName} sweep` revokes the key.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - Name: FunctionName
          Value: !Ref RevokeFunction
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  SweepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A sweep, the scheduled check of every key, failed. Or a payload sent straight to the sweep's function did.
        To find the cause, run `saltgate --stack ${AWS::StackName} doctor`. The log group ${LogGroup} has the error.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - Name: FunctionName
          Value: !Ref SweepFunction
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  SpotErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: DrainsSpot
    Properties:
      AlarmDescription: !Sub >-
        saltgate failed to handle a Spot interruption warning, so its instance may have ended without a drain.
        To find the cause, run `saltgate --stack ${AWS::StackName} doctor`. The log group ${LogGroup} has the error.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - Name: FunctionName
          Value: !Ref SpotFunction
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  NoSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        No sweep, the scheduled check of every key, has succeeded for an hour, so a dead instance's key may still be accepted.
        To find the cause, run `saltgate --stack ${AWS::StackName} doctor`.
        If that passes, check that the stack's schedule is enabled in EventBridge.
      Namespace: Saltgate
      MetricName: Sweeps
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 12
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      # A sweep that never starts reports nothing.
      TreatMissingData: breaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  FailureQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        An EC2 event could not be handled, so a key may not have been accepted or revoked, or a Spot instance not drained.
        To find the cause, run `saltgate --stack ${AWS::StackName} doctor`. To catch up, run `saltgate --stack ${AWS::StackName} sweep`.
        The alarm stays on until you delete the event from the SQS queue ${FailureQueue.QueueName}.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: !GetAtt FailureQueue.QueueName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  # An event that is served despite another account's failure succeeds, so ErrorsAlarm would not tell.
  ScopeErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A watched account or region did not answer, so its instances' keys are neither accepted nor revoked.
        To see which one and why, run `saltgate --stack ${AWS::StackName} doctor`.
      Namespace: Saltgate
      MetricName: ScopeErrors
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  ConflictAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Two keys claim one instance. One of them may be an impostor's.
        To see them, run `saltgate --stack ${AWS::StackName} list --reason conflict`.
        Then `saltgate --stack ${AWS::StackName} explain ID` shows the evidence for one.
      Namespace: Saltgate
      MetricName: Held
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
        - Name: Reason
          Value: conflict
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  WrongProofAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A key differs from the fingerprint that its instance published. It may be an impostor's, and may already be accepted.
        To see it, run `saltgate --stack ${AWS::StackName} list --reason wrong_proof`.
        Then `saltgate --stack ${AWS::StackName} explain ID` shows the evidence.
      Namespace: Saltgate
      MetricName: Held
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
        - Name: Reason
          Value: wrong_proof
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  PruneLimitAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A sweep found accepted keys that belong to no instance, and a safety limit stopped it from deleting them.
        To see the keys and the limit, run `saltgate --stack ${AWS::StackName} list --reason prune_limit`.
        Delete those whose servers are gone with `saltgate --stack ${AWS::StackName} prune ID`.
      Namespace: Saltgate
      MetricName: Held
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
        - Name: Reason
          Value: prune_limit
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  RoleLimitAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasExtension
    Properties:
      AlarmDescription: !Sub >-
        A sweep would have taken roles from more of one group's minions than MaxRoleLoss allows, so it took none of theirs. They keep those roles and their secrets.
        To see the minions and the roles, run `saltgate --stack ${AWS::StackName} list --reason role_limit`.
        If they should lose them, run `saltgate --stack ${AWS::StackName} sweep --allow-role-loss`. If not, correct the groups.
      Namespace: Saltgate
      MetricName: Held
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
        - Name: Reason
          Value: role_limit
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  # Each data point is a sweep's own, so it takes two sweeps to set this off. FILL would repeat one sweep's count, and
  # under `missing` or `ignore` CloudWatch alarms on one data point that is followed by none.
  CloneAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasExtension
    Properties:
      AlarmDescription: !Sub >-
        Two sweeps found an instance that is connected to a master without a key of its own.
        It uses another minion's key, as a copy of an image does, and can read that minion's secrets.
        To see it, run `saltgate --stack ${AWS::StackName} fleet --state clone`.
      Namespace: Saltgate
      MetricName: Clones
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Maximum
      Period: 300
      # Two sweeps in a row, or on any other schedule two within the hour that NoSweepAlarm allows.
      EvaluationPeriods: !If [SweepsEveryFiveMinutes, 2, 12]
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  FailedStatesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasHooks
    Properties:
      AlarmDescription: !Sub >-
        A new instance's launch states failed, so it is not in service. It waits until its lifecycle hook times out.
        To see the instance and the states, run `saltgate --stack ${AWS::StackName} status`.
        Once they are mended, `saltgate --stack ${AWS::StackName} retry ID` runs them again.
      Namespace: Saltgate
      MetricName: HooksFailed
      Dimensions:
        - Name: Stack
          Value: !Ref AWS::StackName
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  StuckKeyAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        For a quarter of an hour a minion has been unable to join.
        Its key is left pending, or its instance has waited on a launch hook for longer than KeyWait without a key.
        To see which one, why, and the command that settles it, run `saltgate --stack ${AWS::StackName} status`.
      # Only sweeps report this, so a slower SweepSchedule leaves periods empty. FILL gives those the last sweep's
      # count, so that there are three in a row to judge.
      Metrics:
        - Id: counted
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Saltgate
              MetricName: StuckKeys
              Dimensions:
                - Name: Stack
                  Value: !Ref AWS::StackName
            Stat: Minimum
            Period: 300
        - Id: stuck
          Label: Stuck keys
          Expression: FILL(counted, REPEAT)
          ReturnData: true
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      # With no recent sweep the state stays, so the alarm does not clear and go off again. NoSweepAlarm covers that.
      TreatMissingData: ignore
      AlarmActions:
        - !If [HasAlarmEmail, !Ref EmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub
        - |
          {"variables": [
            {"type": "pattern", "pattern": "MINION_ID", "inputType": "input", "id": "minion",
              "label": "Minion or instance id", "defaultValue": "MINION_ID", "visible": true}],
          "widgets": [
            {"type": "alarm", "width": 24, "height": 3, "properties": {
              "title": "Alarms",
              "alarms": [
                "${ErrorsAlarm.Arn}", "${RevokeErrorsAlarm.Arn}", "${SweepErrorsAlarm.Arn}", "${NoSweepAlarm.Arn}",
                "${FailureQueueAlarm.Arn}", "${ScopeErrorsAlarm.Arn}", "${ConflictAlarm.Arn}", "${WrongProofAlarm.Arn}",
                "${PruneLimitAlarm.Arn}", "${StuckKeyAlarm.Arn}"${ExtensionAlarms}${HookAlarms}${SpotAlarms}]}},
            {"type": "log", "width": 24, "height": 6, "properties": {
              "title": "Held keys", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${LogGroup}' | filter ispresent(minion_id) and action in ['hold', 'accept', 'revoke'] and (message = 'decision' or trigger != 'operator') | fields coalesce(fix, '-') as fix_or_none | stats latest(@timestamp) as seen, latest(action) as last_action, latest(reason) as held_as, latest(detail) as why, latest(fix_or_none) as next_command by minion_id, master | filter last_action = 'hold' | sort seen desc | display fromMillis(seen) as last_seen, minion_id, held_as, why, next_command, master | limit 1000"}},
            {"type": "metric", "width": 24, "height": 6, "properties": {
              "title": "Instances that need someone", "region": "${AWS::Region}", "stat": "Maximum", "period": 300,
              "metrics": [
                ["Saltgate", "Silent", "Stack", "${AWS::StackName}", {"label": "Silent"}],
                ["Saltgate", "HeldInstances", "Stack", "${AWS::StackName}", {"label": "Held"}],
                ["Saltgate", "NoKey", "Stack", "${AWS::StackName}", {"label": "No key"}],
                ["Saltgate", "Clones", "Stack", "${AWS::StackName}", {"label": "Clones"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Keys", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
              "metrics": [
                ["Saltgate", "Accepted", "Stack", "${AWS::StackName}"],
                ["Saltgate", "Revoked", "Stack", "${AWS::StackName}"],
                ["Saltgate", "Held", "Stack", "${AWS::StackName}"],
                ["Saltgate", "Errors", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Held, by reason", "region": "${AWS::Region}",
              "metrics": [[{"id": "held", "expression": "SEARCH('{Saltgate,Stack,Reason} Stack=\"${AWS::StackName}\" MetricName=\"Held\"', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Events", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
              "metrics": [
                ["AWS/Lambda", "Invocations", "FunctionName", "${GateFunction}", {"label": "Launches: invocations"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${GateFunction}", {"label": "Launches: errors"}],
                ["AWS/Lambda", "Throttles", "FunctionName", "${GateFunction}", {"label": "Launches: throttles"}],
                ["AWS/Lambda", "Invocations", "FunctionName", "${RevokeFunction}", {"label": "Terminations: invocations"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${RevokeFunction}", {"label": "Terminations: errors"}],
                ["AWS/Lambda", "Throttles", "FunctionName", "${RevokeFunction}", {"label": "Terminations: throttles"}],
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${FailureQueue.QueueName}",
                  {"stat": "Maximum", "label": "In the failure queue"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Sweeps and commands", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
              "metrics": [
                ["Saltgate", "Sweeps", "Stack", "${AWS::StackName}", {"label": "Successful sweeps"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${SweepFunction}"],
                ["AWS/Lambda", "Duration", "FunctionName", "${SweepFunction}", {"stat": "Maximum", "yAxis": "right"}]]}},
            {"type": "metric", "width": 24, "height": 6, "properties": {
              "title": "Scope errors, by account", "region": "${AWS::Region}",
              "metrics": [[{"id": "scopes", "expression": "SEARCH('{Saltgate,Stack,Account} Stack=\"${AWS::StackName}\" MetricName=\"ScopeErrors\"', 'Sum', 300)"}]]}},
            {"type": "log", "width": 24, "height": 9, "properties": {
              "title": "Latest decisions", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${LogGroup}' | filter ispresent(action) | fields @timestamp, message, action, reason, minion_id, instance_id, detail | sort @timestamp desc | limit 100"}},
            {"type": "log", "width": 24, "height": 9, "properties": {
              "title": "One minion's history: type its id at the top of the page", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${LogGroup}' | filter ispresent(action) and (minion_id = 'MINION_ID' or instance_id = 'MINION_ID') | fields @timestamp, message, action, reason, trigger, identity, note, detail, fingerprint, key_state, minion_id, instance_id, master | sort @timestamp desc | limit 1000"}}
          ]}
        - ExtensionAlarms: !If [HasExtension, !Sub ', "${RoleLimitAlarm.Arn}", "${CloneAlarm.Arn}"', ""]
          HookAlarms: !If [HasHooks, !Sub ', "${FailedStatesAlarm.Arn}"', ""]
          SpotAlarms: !If [DrainsSpot, !Sub ', "${SpotErrorsAlarm.Arn}"', ""]

Outputs:
  GateFunction:
    Description: The name of the function that takes the events of an instance's start, and any event that is replayed.
    Value: !Ref GateFunction
  RevokeFunction:
    Description: The name of the function that takes the events of an instance's end.
    Value: !Ref RevokeFunction
  SweepFunction:
    Description: The name of the function that takes the schedule and an operator's commands.
    Value: !Ref SweepFunction
  SpotFunction:
    Condition: DrainsSpot
    Description: The name of the function that takes Spot interruption warnings.
    Value: !Ref SpotFunction
  FailureQueueUrl:
    Description: The queue of events that could not be delivered or handled.
    Value: !Ref FailureQueue
  LogGroup:
    Description: The log group that holds the decisions.
    Value: !Ref LogGroup
  Dashboard:
    Description: The name of the CloudWatch dashboard.
    Value: !Ref Dashboard
  EventBus:
    Description: The name of the bus for other accounts' and regions' events, to give deploy/member.yaml as MainEventBus.
    Value: !If [HasMembers, !GetAtt MemberBus.Name, default]
  RoleArn:
    Description: The role that saltgate runs as, to name in the KMS key's policy, and for the member roles or the hop role to trust.
    Value: !GetAtt GateRole.Arn
  ReadOnlyPolicy:
    Description: The ARN of the IAM policy for those who may run status, list, explain, plan, doctor and fleet, and change nothing.
    Value: !Ref ReadOnlyPolicy
