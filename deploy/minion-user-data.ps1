# EC2 user data for a Windows image with salt-minion installed: names the minion after its instance, with a key
# of its own, and prints that key's proof on the console. Set SALT_MASTER below, and wrap the script in EC2's powershell
# tags. It is meant for the first boot only, as it discards the minion's key. `tag` and `preseed` need the AWS CLI.
# Build the image with salt-minion disabled, or it asks to join under its default id before this script runs.
$ErrorActionPreference = 'Stop'
Set-StrictMode -Version 3

function Get-Setting($Name, $Default) {
    $value = [Environment]::GetEnvironmentVariable($Name)
    if ($value) { $value } else { $Default }
}

$SaltMaster = Get-Setting SALT_MASTER 'salt'
# The Admission of the stack, or of the instance's group: console, tag, preseed or inventory.
$Admission = Get-Setting ADMISSION 'console'
# One of the stack's MinionIdTemplates, or of the group's ids. {tag:Key} needs tags in the instance's metadata.
# Beside an instance id, write text in place of any *. With * and no instance id, as in EC2AMAZ-*, the id is this
# machine's host name, which must have that shape, and the script also sets the tag, as under `tag`.
# Under preseed the id comes with the key, and this is not read.
$IdTemplate = Get-Setting MINION_ID '{instance_id}'
$PreseedPath = Get-Setting PRESEED_PATH '/saltgate/keys'
# How often to try AWS, and the shortest pause in whole seconds. Pauses grow to between 4 and 8 times that, so these
# come to about 16 minutes, which outlasts a lost event and the sweep that makes up for it.
$Tries = [int](Get-Setting TRIES 35)
$Pause = [int](Get-Setting PAUSE 5)

# Salt's installer lets you choose other folders than these.
$ConfigDir = Get-Setting SALT_CONFIG_DIR "$env:ProgramData\Salt Project\Salt\conf"
$SaltPython = Get-Setting SALT_PYTHON "$env:ProgramFiles\Salt Project\Salt\Scripts\python.exe"
# Salt's own pki_dir is always used. If this is set, the script stops unless the two agree.
$ExpectedPkiDir = Get-Setting SALT_PKI_DIR ''
$HostName = Get-Setting HOST_NAME ([Net.Dns]::GetHostName())
$MetadataUrl = Get-Setting METADATA_URL 'http://169.254.169.254'
$Console = Get-Setting CONSOLE 'COM1'
$AwsCli = Get-Setting AWS_CLI 'aws'

# The stack allows spaces inside a placeholder, as in {tag: Name}.
$IdTemplate = $IdTemplate -replace '\{ *(tag:)? *', '{$1' -replace ' *\}', '}'
$DropIns = Join-Path $ConfigDir minion.d
# Whether MINION_ID stands for a name that AWS does not know. Only the fingerprint tag ties that to an instance.
$IsHostName = $Admission -ne 'preseed' -and $IdTemplate -cnotmatch '\{instance_(id|hex)\}' -and
    ($IdTemplate -replace '\{[^}]*\}').Contains('*')

function Assert-Installed($Program, $Cause = "ADMISSION=$Admission") {
    if (-not (Get-Command $Program -ErrorAction SilentlyContinue)) {
        throw "$Cause needs $Program, which is not installed."
    }
}

function Invoke-Metadata($Method, $Path, $Headers) {
    foreach ($retriesLeft in 5..0) {
        try {
            $request = [Net.WebRequest]::Create("$MetadataUrl/latest/$Path")
            $request.Method = $Method
            $request.Proxy = $null
            $request.Timeout = 5000
            if ($Method -eq 'PUT') { $request.ContentLength = 0 }
            foreach ($name in $Headers.Keys) { $request.Headers.Add($name, $Headers[$name]) }
            $response = $request.GetResponse()
            try { return [IO.StreamReader]::new($response.GetResponseStream()).ReadToEnd() } finally { $response.Close() }
        } catch {
            if ($retriesLeft -eq 0) { throw }
            Start-Sleep -Seconds 1
        }
    }
}

function Get-Metadata($Path) { Invoke-Metadata GET "meta-data/$Path" $session }

# The metadata's host name has the VPC's own domain, if there is one. EC2's private DNS name never does.
function Get-PrivateHost { ((Get-Metadata local-hostname) -split '[. ]')[0] }

function Get-Placeholder($Field) {
    switch -CaseSensitive -Wildcard ($Field) {
        instance_id { $InstanceId }
        instance_hex { $InstanceId.Substring(2) }
        private_host { Get-PrivateHost }
        private_dns { (Get-PrivateHost) + $(if ($Region -eq 'us-east-1') { '.ec2.internal' } else { ".$Region.compute.internal" }) }
        private_ip { Get-Metadata local-ipv4 }
        private_ip_dashed { (Get-Metadata local-ipv4).Replace('.', '-') }
        public_dns { Get-Metadata public-hostname }
        account { (Invoke-Metadata GET dynamic/instance-identity/document $session | ConvertFrom-Json).accountId }
        region { $Region }
        az { Get-Metadata placement/availability-zone }
        'tag:?*' { Get-Metadata "tags/instance/$($Field.Substring(4))" }
        default { throw "MINION_ID has {$Field}, which is not a placeholder of MinionIdTemplates." }
    }
}

function Get-MinionId {
    $id = ''
    foreach ($part in $IdTemplate -replace '@[0-9]{12}$' -split '(\{[^}]*\})') {
        if ($part -notmatch '^\{(.*)\}$') {
            $id += $part
            continue
        }
        $value = try { Get-Placeholder $Matches[1] } catch { Write-Warning $_ }
        if (-not $value -and $part -eq '{public_dns}') {
            throw "Could not fill in $part of MINION_ID. The instance needs a public address, in a VPC with DNS hostnames."
        }
        if (-not $value) {
            throw "Could not fill in $part of MINION_ID. A tag must be set at launch, with InstanceMetadataTags enabled."
        }
        $id += $value
    }
    if ($IsHostName) {
        if ($HostName -notlike $id) { throw "MINION_ID is $IdTemplate, but the host name $HostName does not have that shape." }
        $id = $HostName
    }
    if ($id -cnotmatch '^[A-Za-z0-9._-]{1,160}\z') {
        throw "MINION_ID must give 1 to 160 characters of A-Z a-z 0-9 . _ -, but gives: $id"
    }
    $id
}

# The first true result of a step. A new instance, its role's credentials and its parameter all take a while to appear.
function Wait-Step($What, [scriptblock]$Step) {
    foreach ($try in 1..$Tries) {
        $result = & $Step
        if ($result) { return $result }
        # The whole account shares AWS's rate limits, so instances that started together back off and drift apart.
        $least = $Pause * $(if ($try -lt 3) { $try } else { 4 })
        if ($try -lt $Tries) { Start-Sleep -Seconds (Get-Random -Minimum $least -Maximum (2 * $least + 1)) }
    }
    throw "Could not $What in $Tries tries. salt-minion was not started."
}

# Only Salt knows what its files add up to, with their includes and root_dir.
function Get-SaltSettings {
    $answer = & $SaltPython -c @'
import json, os, sys, salt.config, salt.syspaths as paths
opts = salt.config.minion_config(sys.argv[1], ignore_config_errors=False)
cache = os.path.join(opts['root_dir'], os.path.relpath(paths.CONFIG_DIR, paths.ROOT_DIR), 'minion_id')
pki = os.path.abspath(opts['pki_dir'])
keys = dict(PrivateKey=os.path.join(pki, 'minion.pem'), PublicKey=os.path.join(pki, 'minion.pub'))
print(json.dumps(dict(keys, Id=opts['id'], PkiDir=pki, IdCache=cache)))
'@ (Join-Path $ConfigDir minion)
    if ($LASTEXITCODE -ne 0) {
        throw "$SaltPython could not read Salt's settings in $ConfigDir. Mend the error above, or set SALT_PYTHON to Salt's Python."
    }
    $settings = $answer | ConvertFrom-Json
    if ($ExpectedPkiDir -and [IO.Path]::GetFullPath($ExpectedPkiDir).TrimEnd('\', '/') -ne $settings.PkiDir) {
        throw "SALT_PKI_DIR is $ExpectedPkiDir, but the minion's pki_dir is $($settings.PkiDir). Unset SALT_PKI_DIR, or change pki_dir."
    }
    $settings
}

# Salt's cache of the id outlasts a highstate that empties minion.d, but counts only while no file names another id.
function Save-MinionId {
    $setting = '(?m)^["'']?(id|minion_id_caching)["'']? *:[^\r\n]*'
    foreach ($file in @(Join-Path $ConfigDir minion) + [IO.Directory]::GetFiles($DropIns, '*.conf')) {
        if ([IO.File]::Exists($file) -and ($text = [IO.File]::ReadAllText($file)) -cmatch $setting) {
            Write-Warning "${file}:$($Matches[0]) Commenting that out, so that the minion stays $MinionId."
            [IO.File]::WriteAllText($file, ($text -creplace $setting, '# $0'))
        }
    }
    $null = New-Item -ItemType Directory -Force -Path (Split-Path $Salt.IdCache)
    [IO.File]::WriteAllText($Salt.IdCache, $MinionId)
}

# Returns the fingerprint. Windows PowerShell cannot write PEM, but the Python inside Salt can.
function New-Key {
    & $SaltPython -c @'
import pathlib, sys
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import rsa
key = rsa.generate_private_key(65537, 2048)
private = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.TraditionalOpenSSL, s.NoEncryption())
public = key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo)
pathlib.Path(sys.argv[1]).write_bytes(private)
pathlib.Path(sys.argv[2]).write_bytes(public)
'@ $Salt.PrivateKey $Salt.PublicKey
    if ($LASTEXITCODE -ne 0) { throw "$SaltPython could not make a key." }
    # Salt hashes the lines between the markers, each ending in LF, never CRLF.
    $body = ([IO.File]::ReadAllLines($Salt.PublicKey) -notmatch '-----' -join "`n") + "`n"
    $hash = [Security.Cryptography.SHA256]::Create().ComputeHash([Text.Encoding]::ASCII.GetBytes($body))
    [BitConverter]::ToString($hash).Replace('-', '').ToLowerInvariant()
}

function Write-Console($Line) {
    # Twice, since a prompt or another program's text may stand before the first.
    $text = "`r`n$Line`r`n" * 2
    if ($Console -notmatch '^COM\d+$') {
        [IO.File]::AppendAllText($Console, $text)
        return
    }
    # Only one program can have the port open, and EC2's launch agent writes there too.
    $null = Wait-Step "write to $Console" {
        $port = [IO.Ports.SerialPort]::new($Console, 115200)
        try {
            $port.Open()
            $port.Write($text)
            $port.BaseStream.Flush()
            $true
        } catch {
            Write-Warning $_
        } finally {
            $port.Dispose()
        }
    }
}

# The seed is given to no cmdlet, not even ConvertFrom-Json: module logging records their input.
function Read-Seed($Parameter) {
    $seed = Wait-Step "fetch a key from $Parameter" {
        $value = & $AwsCli ssm get-parameter --region $Region --name $Parameter --with-decryption `
            --query Parameter.Value --output text
        if ($LASTEXITCODE -eq 0 -and "$value" -ne 'pending') { "$value" }
    }
    $fields = @{}
    foreach ($name in 'id', 'private_key', 'public_key') {
        if ($seed -notmatch ('"{0}": *"([^"]+)"' -f $name)) { throw "$Parameter does not hold an id and a key pair." }
        $fields[$name] = [regex]::Unescape($Matches[1])
    }
    $fields
}

if ($Admission -notin 'console', 'tag', 'preseed', 'inventory') {
    throw "ADMISSION must be console, tag, preseed or inventory, but is: $Admission"
}
if ($Admission -in 'tag', 'preseed') { Assert-Installed $AwsCli }
if ($IsHostName) { Assert-Installed $AwsCli "MINION_ID=$IdTemplate" }
if (-not (Get-Command $SaltPython -ErrorAction SilentlyContinue)) {
    throw "Set SALT_PYTHON to the python.exe that Salt's installer made. There is none at $SaltPython."
}

if (-not (Test-Path -LiteralPath $ConfigDir)) {
    throw "Set SALT_CONFIG_DIR to the conf folder that Salt's installer made. There is none at $ConfigDir."
}

$token = Invoke-Metadata PUT api/token @{ 'X-aws-ec2-metadata-token-ttl-seconds' = '60' }
$session = @{ 'X-aws-ec2-metadata-token' = $token }
$InstanceId = Get-Metadata instance-id
if ($InstanceId -cnotmatch '^i-[0-9a-f]+$') { throw "Expected an instance id from $MetadataUrl, but got: $InstanceId" }
$Region = Get-Metadata placement/region
if ($Admission -ne 'preseed') { $MinionId = Get-MinionId }
$Salt = Get-SaltSettings

Stop-Service salt-minion

# A key baked into the image would be shared by every instance launched from it.
# minion_master.pub stays: an image may carry it to pin the master.
if (Test-Path -LiteralPath $Salt.PrivateKey) {
    Write-Warning 'Discarding an earlier key. If salt-minion has run, the master may hold it: build the image with salt-minion disabled.'
}
foreach ($baked in $Salt.PrivateKey, $Salt.PublicKey) {
    if (Test-Path -LiteralPath $baked) { Remove-Item -LiteralPath $baked -Force }
}
if ($Admission -eq 'preseed') {
    $Seed = Read-Seed "$($PreseedPath.TrimEnd('/'))/$InstanceId"
    $MinionId = $Seed.id
}
$null = New-Item -ItemType Directory -Force -Path $DropIns
Save-MinionId
$Salt = Get-SaltSettings
if ($Salt.Id -cne $MinionId) {
    throw "Salt would name this minion $($Salt.Id), not $MinionId. Take id and append_domain out of the image's Salt settings."
}
$null = New-Item -ItemType Directory -Force -Path $Salt.PkiDir
# Every user can read ProgramData. This leaves SYSTEM and Administrators, before there is a key to read.
$null = icacls $Salt.PkiDir /inheritance:r /grant:r '*S-1-5-18:(OI)(CI)F' '*S-1-5-32-544:(OI)(CI)F'
if ($LASTEXITCODE -ne 0) { throw "Could not restrict access to $($Salt.PkiDir)." }

# The proof comes before the minion starts, so that saltgate never sees the key without it.
if ($Admission -in 'tag', 'console' -or $IsHostName) { $fingerprint = New-Key }
if ($Admission -eq 'tag' -or $IsHostName) {
    $null = Wait-Step "tag $InstanceId" {
        $null = & $AwsCli ec2 create-tags --region $Region --resources $InstanceId `
            --tags "Key=saltgate:fingerprint,Value=$fingerprint"
        $LASTEXITCODE -eq 0
    }
}
switch ($Admission) {
    console {
        # With the whole key, no squatter can delay the minion.
        Write-Console "saltgate-key $InstanceId $([IO.File]::ReadAllLines($Salt.PublicKey) -notmatch '-----' -join '')"
        Write-Console "saltgate-fingerprint $InstanceId $fingerprint"
    }
    preseed {
        [IO.File]::WriteAllText($Salt.PrivateKey, $Seed.private_key)
        [IO.File]::WriteAllText($Salt.PublicKey, $Seed.public_key)
    }
}

[IO.File]::WriteAllText((Join-Path $DropIns saltgate.conf), @"
master: $SaltMaster
id: '$MinionId'
# Without this, a minion that finds its id taken exits for good.
rejected_retry: True
# Ask again after 0.25 s instead of 10, and back off so that a held minion does not load the master.
acceptance_wait_time: 0.25
acceptance_wait_time_max: 8

"@)
# salt-formula empties minion.d but for names that start with _. Salt reads those early, so the copy alone would lose
# to a file of the image's, such as master.conf.
[IO.File]::Copy((Join-Path $DropIns saltgate.conf), (Join-Path $DropIns _saltgate.conf), $true)

Set-Service salt-minion -StartupType Automatic
Start-Service salt-minion
