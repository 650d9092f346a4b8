"""Studies, findings, reports and jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("queue", sa.String(32), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("progress", sa.JSON()),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("starts", sa.Integer(), nullable=False),
        sa.Column("lease", sa.Text()),
        sa.Column("leased_until", sa.DateTime()),
        sa.Column("worker", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("kind", "subject", name="uq_jobs_kind_subject"),
    )
    op.create_index("ix_jobs_lease", "jobs", ["lease"])
    op.create_index("ix_jobs_queue_priority_due_at", "jobs", ["queue", "priority", "due_at"])
    op.create_table(
        "patients",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("identifier", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_patients"),
        sa.UniqueConstraint("identifier", "issuer", name="uq_patients_identifier_issuer"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "provenance",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("runtime", sa.Text(), nullable=False),
        sa.Column("thresholds", sa.JSON(), nullable=False),
        sa.Column("demonstration", sa.Boolean(), nullable=False),
        sa.Column("trained_on", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_provenance"),
        sa.UniqueConstraint("digest", "runtime", name="uq_provenance_digest_runtime"),
    )
    op.create_table(
        "rejections",
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("study_uid", "uid", name="pk_rejections"),
    )
    op.create_table(
        "site_values",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_site_values"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("queues", sa.JSON(), nullable=False),
        sa.Column("runtime", sa.Text()),
        sa.Column("digest", sa.Text()),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("worked_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("name", name="pk_workers"),
    )
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Integer(), nullable=False),
        sa.Column("patient_name", sa.Text(), nullable=False),
        sa.Column("name_key", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Date()),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("number", sa.Text(), nullable=False),
        sa.Column("study_date", sa.Date()),
        sa.Column("study_time", sa.Text(), nullable=False),
        sa.Column("referring_physician", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("examined_at", sa.DateTime(), nullable=False),
        sa.Column("age_years", sa.Integer()),
        sa.Column("history", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("station", sa.Text(), nullable=False),
        sa.Column("origin", sa.String(32), nullable=False),
        sa.Column("shadow", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("last_capture_at", sa.DateTime(), nullable=False),
        sa.Column("report_due_at", sa.DateTime(), nullable=False),
        sa.Column("late_rounds", sa.Integer(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("malignancy_score", sa.Double()),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("lesion_count", sa.Integer()),
        sa.ForeignKeyConstraint(
            ["patient_id"], ["patients.id"], name="fk_studies_patient_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_studies"),
        sa.UniqueConstraint("uid", name="uq_studies_uid"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_studies_accession", "studies", ["accession"])
    op.create_index("ix_studies_examined_at_name_key", "studies", ["examined_at", "name_key"])
    op.create_index("ix_studies_flagged_examined_at", "studies", ["flagged", "examined_at"])
    op.create_index("ix_studies_last_capture_at", "studies", ["last_capture_at"])
    op.create_index("ix_studies_patient_id", "studies", ["patient_id"])
    op.create_index("ix_studies_sender_last_capture_at", "studies", ["sender", "last_capture_at"])
    op.create_index("ix_studies_state_examined_at", "studies", ["state", "examined_at"])
    op.create_index("ix_studies_station_last_capture_at", "studies", ["station", "last_capture_at"])
    op.create_table(
        "captures",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("patient_id", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("sop_class", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("series_number", sa.Integer()),
        sa.Column("number", sa.Integer()),
        sa.Column("taken_at", sa.DateTime()),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("path", sa.Text()),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("frame_count", sa.Integer(), nullable=False),
        sa.Column("clip", sa.Boolean(), nullable=False),
        sa.Column("colonoscopy", sa.Boolean(), nullable=False),
        sa.Column("processor", sa.Text(), nullable=False),
        sa.Column("body_part", sa.Text(), nullable=False),
        sa.Column("regions", sa.JSON(), nullable=False),
        sa.Column("comments", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.ForeignKeyConstraint(
            ["patient_id"], ["patients.id"], name="fk_captures_patient_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_captures_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_captures"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_captures_patient_id", "captures", ["patient_id"])
    op.create_index("ix_captures_status", "captures", ["status"])
    op.create_index("ix_captures_study_id_status", "captures", ["study_id", "status"])
    op.create_index("ix_captures_uid", "captures", ["uid"])
    op.create_table(
        "edits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer()),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_edits_study_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_edits"),
    )
    op.create_index("ix_edits_at", "edits", ["at"])
    op.create_index("ix_edits_study_id", "edits", ["study_id"])
    op.create_table(
        "lesions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_lesions_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_lesions"),
        sa.UniqueConstraint("study_id", "number", name="uq_lesions_study_id_number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("wording", sa.JSON(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("leave_flags", sa.JSON(), nullable=False),
        sa.Column("relies_on_gate", sa.Boolean(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_reports_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_reports"),
        sa.UniqueConstraint("study_id", "revision", name="uq_reports_study_id_revision"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("report_id", sa.Integer(), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime()),
        sa.Column("stored", sa.JSON(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("transaction_uid", sa.Text()),
        sa.ForeignKeyConstraint(
            ["report_id"], ["reports.id"], name="fk_deliveries_report_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sa.UniqueConstraint("report_id", "destination", name="uq_deliveries_report_id_destination"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_deliveries_state_destination_due_at", "deliveries", ["state", "destination", "due_at"]
    )
    op.create_index("ix_deliveries_transaction_uid", "deliveries", ["transaction_uid"])
    op.create_table(
        "frames",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("capture_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double()),
        sa.Column("provenance_id", sa.Integer(), nullable=False),
        sa.Column("analysed_at", sa.DateTime(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("field", sa.JSON()),
        sa.Column("light", sa.String(32)),
        sa.Column("intervention", sa.Boolean(), nullable=False),
        sa.Column("malignancy_probability", sa.Double()),
        sa.Column("heat_map", sa.JSON()),
        sa.Column("explanation", sa.Text()),
        sa.Column("mark", sa.String(32)),
        sa.ForeignKeyConstraint(
            ["capture_id"], ["captures.id"], name="fk_frames_capture_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["provenance_id"], ["provenance.id"], name="fk_frames_provenance_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_frames"),
        sa.UniqueConstraint("capture_id", "number", name="uq_frames_capture_id_number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "key_frames",
        sa.Column("capture_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.Column("result", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["capture_id"], ["captures.id"], name="fk_key_frames_capture_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("capture_id", "number", name="pk_key_frames"),
    )
    op.create_table(
        "results",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("report_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("sop_class", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("path", sa.Text()),
        sa.ForeignKeyConstraint(
            ["report_id"], ["reports.id"], name="fk_results_report_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_results"),
        sa.UniqueConstraint("uid", name="uq_results_uid"),
    )
    op.create_index("ix_results_report_id", "results", ["report_id"])
    op.create_table(
        "findings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("frame_id", sa.Integer(), nullable=False),
        sa.Column("box", sa.JSON(), nullable=False),
        sa.Column("outline", sa.JSON(), nullable=False),
        sa.Column("score", sa.Double()),
        sa.Column("p_neoplastic", sa.Double()),
        sa.Column("neoplastic", sa.Boolean()),
        sa.Column("nice_type", sa.Integer()),
        sa.Column("high_confidence", sa.Boolean(), nullable=False),
        sa.Column("too_small", sa.Boolean(), nullable=False),
        sa.Column("appearance", sa.LargeBinary()),
        sa.Column("track", sa.Integer()),
        sa.Column("lesion_id", sa.Integer()),
        sa.Column("rejected", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["frame_id"], ["frames.id"], name="fk_findings_frame_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["lesion_id"], ["lesions.id"], name="fk_findings_lesion_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_findings"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_findings_frame_id", "findings", ["frame_id"])
    op.create_index("ix_findings_lesion_id", "findings", ["lesion_id"])
