AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: saltgate accepts a Salt minion's key when its EC2 instance starts, and revokes it when the instance ends.

Parameters:
  SaltApiUrls:
    Type: String
    MinLength: 1
    Description: The URL of salt-api, such as https://salt.example.com:8000. Comma-separated, one for each master.
  AllowPlainHttp:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Allow http:// URLs, which send the password in the clear.
  CredentialsParameter:
    Type: String
    Default: /saltgate/credentials
    AllowedPattern: /[\w./-]+
    ConstraintDescription: must be the name of an SSM parameter, starting with /
    Description: The SSM SecureString that holds the salt-api login, as JSON with username, password and eauth.
  CaParameter:
    Type: String
    Default: ""
    AllowedPattern: (/[\w./-]+)?
    ConstraintDescription: must be empty, or the name of an SSM parameter, starting with /
    Description: The SSM parameter with a private CA, or the master's self-signed certificate. Empty trusts public roots.
  MinionIdTemplates:
    Type: String
    Default: "{instance_id}"
    Description: The shapes that minion ids have, such as {tag:Name}-{instance_id}. Comma-separated.
  Admission:
    Type: String
    Default: inventory
    AllowedValues: [inventory]
    Description: The evidence that admits a key. With inventory, its instance is running and younger than AdmissionWindow.
  AdmissionWindow:
    Type: String
    Default: 30m
    Description: How long after its start an instance may join, such as 90s, 30m or 2h.
  KeyWait:
    Type: String
    Default: 5m
    Description: How long after an instance's start to wait for its minion's key. 0s looks once.
  RequiredTags:
    Type: String
    Default: ""
    Description: The tags that an instance needs to join, each as Key=Value or Key. Comma-separated.
  AllowedVpcs:
    Type: String
    Default: ""
    Description: The ids of the VPCs whose instances may join. Comma-separated; empty allows any.
  AllowedImages:
    Type: String
    Default: ""
    Description: The ids of the AMIs whose instances may join. Comma-separated; empty allows any.
  AllowedProfiles:
    Type: String
    Default: ""
    Description: The instance profiles, by ARN or name, whose instances may join. Comma-separated; empty allows any.
  ProtectedMinions:
    Type: String
    Default: ""
    Description: Globs for the minion ids whose keys are never changed. Comma-separated.
  DryRun:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Decide and report, but change no key.

Conditions:
  HasCaParameter: !Not [!Equals [!Ref CaParameter, ""]]

Resources:
  GateFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
    Properties:
      Description: Accepts and revokes Salt minion keys on EC2 state changes.
      CodeUri: .
      Handler: bootstrap
      Runtime: provided.al2023
      MemorySize: 128
      # An invocation waits for the minion's key, which arrives well after the event.
      Timeout: 600
      Role: !GetAtt GateRole.Arn
      LoggingConfig:
        LogGroup: !Ref GateLogs
      Environment:
        Variables:
          SALTGATE_SALT_API_URLS: !Ref SaltApiUrls
          SALTGATE_ALLOW_PLAIN_HTTP: !Ref AllowPlainHttp
          SALTGATE_CREDENTIALS_PARAMETER: !Ref CredentialsParameter
          SALTGATE_CA_PARAMETER: !Ref CaParameter
          SALTGATE_MINION_ID_TEMPLATES: !Ref MinionIdTemplates
          SALTGATE_ADMISSION: !Ref Admission
          SALTGATE_ADMISSION_WINDOW: !Ref AdmissionWindow
          SALTGATE_KEY_WAIT: !Ref KeyWait
          SALTGATE_REQUIRED_TAGS: !Ref RequiredTags
          SALTGATE_ALLOWED_VPCS: !Ref AllowedVpcs
          SALTGATE_ALLOWED_IMAGES: !Ref AllowedImages
          SALTGATE_ALLOWED_PROFILES: !Ref AllowedProfiles
          SALTGATE_PROTECTED_MINIONS: !Ref ProtectedMinions
          SALTGATE_DRY_RUN: !Ref DryRun
      Events:
        StateChange:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance State-change Notification]
              detail:
                state: [running, shutting-down, terminated]

  GateLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 90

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
        # The function also calls sts:GetCallerIdentity, which needs no permission.
        - PolicyName: saltgate
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:DescribeInstances]
                Resource: "*" # EC2 cannot limit this call to certain instances.
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${CredentialsParameter}
                  - !If
                    - HasCaParameter
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${CaParameter}
                    - !Ref AWS::NoValue
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt GateLogs.Arn

Outputs:
  GateFunction:
    Description: The name of the function that takes the EC2 events.
    Value: !Ref GateFunction
  GateLogs:
    Description: The log group that holds its decisions.
    Value: !Ref GateLogs
