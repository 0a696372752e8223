// Hosts a release from TypeScript, and lets a function call it. See docs/updating.md.

import * as path from "node:path";
import { App, Duration, Stack, type StackProps, Token } from "aws-cdk-lib";
import * as iam from "aws-cdk-lib/aws-iam";
import * as lambda from "aws-cdk-lib/aws-lambda";
import * as sns from "aws-cdk-lib/aws-sns";
import { CfnInclude } from "aws-cdk-lib/cloudformation-include";
import { Construct } from "constructs";

const HANDLER = `
const { SageMakerRuntimeClient, InvokeEndpointCommand } = require("@aws-sdk/client-sagemaker-runtime");
const client = new SageMakerRuntimeClient();
const team = {
  type: "choice",
  instructions: "Which team?",
  criteria: { billing: "charges and refunds", shipping: "lost parcels" },
};
exports.handler = async ({ text }) => {
  const reply = await client.send(new InvokeEndpointCommand({
    EndpointName: process.env.ENDPOINT_NAME,
    ContentType: "application/json",
    Body: JSON.stringify({ state: text, questions: { team } }),
  }));
  return JSON.parse(reply.Body.transformToString()).answers.team;
};
`;

class TicketsStack extends Stack {
  constructor(scope: Construct, id: string, props?: StackProps) {
    super(scope, id, props);
    const alarms = new sns.Topic(this, "Alarms");
    const router = new CfnInclude(this, "Router", {
      templateFile: path.join(__dirname, "..", "endpoint.template.json"),
      parameters: {
        Name: "ticket-router",
        MinInstances: 1,
        MaxInstances: 4,
        AlarmTopicArn: alarms.topicArn,
        PauseScaling: "false",
      },
    });

    const route = new lambda.Function(this, "Route", {
      runtime: lambda.Runtime.NODEJS_24_X,
      handler: "index.handler",
      code: lambda.Code.fromInline(HANDLER),
      timeout: Duration.seconds(70),
      environment: { ENDPOINT_NAME: router.getOutput("EndpointName").value },
    });
    route.addToRolePolicy(
      new iam.PolicyStatement({
        actions: ["sagemaker:InvokeEndpoint"],
        resources: [Token.asString(router.getOutput("EndpointArn").value)],
      }),
    );
  }
}

new TicketsStack(new App(), "Tickets");
